#include "evaluation/without_graph.h"

#include <future>

#include "evaluation/evaluator.h"
#include "job/schedule.h"
#include "worker/sampler_loop.h"
#include "worker/trainer_loop.h"

namespace millrace {

SplitMetrics train_without_graph(JobConfig config, const Dataset& dataset, std::uint64_t split_seed,
                                 const std::stop_token& stop,
                                 const std::function<void(double)>& on_progress) {
  config.without_graph = config.no_neighbor_means = true;
  config.pair_features = config.refit = false;
  JobInputs inputs = plan_inputs(config, dataset);
  inputs.split_seed = split_seed;
  for (Encoding& encoding : inputs.encodings) {
    for (Encoder& encoder : encoding.encoders) {
      if (encoder.method == Encoder::kDegree) std::ranges::fill(encoder.to, 1);
    }
  }
  const LoadedJob job = load_here(config, dataset, inputs, stop);
  config.init_from.clear();

  const Mapping queue = job.shared.map(kBatchQueue);
  const auto close = [&] { BatchQueue::attach(queue.bytes()).close(); };
  const std::stop_callback on_stop(stop, close);
  const Warn ignore = [](const std::string& /*warning*/) {};
  Meter sampling;
  auto sampler = std::async(std::launch::async, [&] {
    try {
      run_sampler(config, job.shared, {}, sampling, ignore);
    } catch (...) {
      close();
      throw;
    }
  });
  const auto epochs = static_cast<double>(Schedule(config, job.shared.shape.splits).epochs());
  SplitMetrics measured;
  const TrainerHooks hooks{
      .allgather = {},
      .on_epoch =
          [&](const EpochReport& report) {
            if (report.best) measured.valid = report.valid;
            on_progress(static_cast<double>(report.epoch) / epochs);
          },
      .on_saved = {},
      .on_tested = [&](const Metrics& test, const Baseline& /*baseline*/) { measured.test = test; },
      .on_checkpoint = {},
      .on_warning = ignore};
  try {
    Meter training;
    run_trainer(config, job.shared, {}, training, hooks);
  } catch (...) {
    close();
    sampler.get();  // Its error is the cause, if it has one.
    throw;
  }
  close();
  sampler.get();
  return measured;
}

}  // namespace millrace

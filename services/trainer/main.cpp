#include "job/checks.h"
#include "services/api/messages.h"
#include "services/program/worker_main.h"
#include "services/trainer/doctor.h"
#include "worker/replica.h"
#include "worker/trainer_loop.h"

namespace millrace {
namespace {

void train(WorkerContext& worker) {
  v1::JobEvent model;
  TrainerHooks hooks;
  hooks.allgather = worker.allgather;
  hooks.on_epoch = [&](const EpochReport& report) {
    v1::JobEvent event;
    *event.mutable_epoch() = to_message(report);
    worker.report(event);
  };
  const auto describe = [&](const Baseline& baseline) {
    v1::SavedModel& saved = *model.mutable_saved();
    saved.set_selected_by(kMetricNames.at(selected_metric(worker.config, worker.job.shape)));
    saved.set_judged_by(kMetricNames.at(baseline.judged));
    saved.set_baseline(baseline.name(*worker.job.shape.task));
  };
  hooks.on_saved = [&](const SavedModel& saved) {
    *model.mutable_saved() = to_message(saved);
    describe(saved.baseline);
    worker.report(model);
  };
  hooks.on_tested = [&](const Metrics& test, const Baseline& baseline) {
    if (const auto accuracy = test[kAccuracy]) model.mutable_saved()->set_test_accuracy(*accuracy);
    *model.mutable_saved()->mutable_test_measures() = by_name<MetricMap>(test);
    *model.mutable_saved()->mutable_test_baseline() = by_name<MetricMap>(baseline.metrics);
    *model.mutable_saved()->mutable_test_adamic_adar() = by_name<MetricMap>(baseline.adamic_adar);
    if (const auto beats = baseline.beaten_by(test))
      model.mutable_saved()->set_beats_baseline(*beats);
    describe(baseline);
    worker.report(model);
  };
  hooks.on_refitted = [&] {
    model.mutable_saved()->set_refitted(true);
    worker.report(model);
  };
  hooks.on_checkpoint = [&](std::uint64_t steps, double seconds) {
    v1::JobEvent event;
    event.mutable_checkpointed()->set_steps(steps);
    event.mutable_checkpointed()->set_seconds(seconds);
    worker.report(event);
  };
  hooks.on_warning = worker.warn;
  hooks.on_diagnosed = worker.report_diagnostics;
  // The trainers of one host learn of a failure from their queue.
  if (worker.config.hosts > 1) hooks.on_failure = worker.report_failure;
  run_trainer(worker.config, worker.job, worker.placement, worker.meter, hooks);
}

v1::Timings time_training(WorkerContext& worker) {
  v1::Timings timings;
  timings.set_train(time_trainer(worker.config, worker.job, worker.placement, worker.warn));
  return timings;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  using namespace millrace;
  if (argc != 4 || std::string_view(argv[1]) != "--doctor") {
    worker_main(Role::kTrainer, {argv, argv + argc}, {train, time_training});
  }
  try {
    write_doctor_report(argv[2], std::stoi(argv[3]));
    return 0;
  } catch (...) {
    return report_current_error();
  }
}

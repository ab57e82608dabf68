#include <unistd.h>

#include <numeric>

#include "engine/features/encode.h"
#include "engine/nn/layer_runner.h"
#include "engine/sampling/events.h"
#include "job/shapes.h"
#include "predict/inference.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

void write_logits(LayerRunner& runner, const Batch& batch, const PredictionTask& task,
                  std::span<float> out) {
  const ModelShape& shape = task.shape;
  const LinkScore& score = task.card.link_score;
  const std::span rows = runner.run_layers(batch, shape.layers);
  for (std::size_t i = 0; i < out.size(); ++i) {
    const std::span source = rows.subspan(batch.pairs[2 * i] * shape.classes, shape.classes);
    out[i] = std::inner_product(source.begin(), source.end(),
                                &rows[batch.pairs[2 * i + 1] * shape.classes], 0.0F);
  }
  const std::span scores =
      shape.pair_features > 0 ? runner.score_pairs(batch) : std::span<const float>();
  for (std::size_t i = 0; i < out.size(); ++i)
    out[i] = score(out[i], scores.empty() ? 0 : scores[i]);
}

}  // namespace

std::unique_ptr<Sampler> Inference::start_sampling(const SafetensorsFile& weights,
                                                   const importers::Work& work) {
  load_graph(work);
  if (gpu_) select_gpu(gpu_->device);
  load_inputs(work);
  add_embeddings(weights, work);
  Dates dates;
  for (std::size_t place = 0; const Topology::Table& table : topology().tables) {
    const std::uint64_t row_bytes = table.dates * sizeof(Time);
    const std::span out =
        dates_.emplace_back(table.rows * row_bytes, Path(), spare_.nodes() * row_bytes).as<Time>();
    if (!out.empty())
      encode_dates(task_->card.encodings[place], *task_->parts.tables[place], table.dates, out,
                   work.stop);
    dates.emplace_back(out);
    ++place;
  }
  return make_cpu_sampler(graphs_, dates, sampling_of(config(), task_->dataset), plan_.bounds);
}

void Inference::run_ends_at(const SafetensorsFile& weights, std::span<const NodeId> sources,
                            std::span<const NodeId> targets, Time now,
                            const importers::Work& work) {
  const std::unique_ptr<Sampler> sampler = start_sampling(weights, work);
  std::vector<Rows> ends(rows_.size());
  {
    LayerRunner runner(runner_config(work), runner_data(std::vector<bool>(rows_.size(), true)),
                       weights, SIZE_MAX);
    const std::vector<Time> times(plan_.examples, now);
    const std::span slot = slot_->as<std::byte>();
    const auto compute = [&](std::size_t end, std::span<const NodeId> nodes) {
      const std::uint32_t table = topology().seeds[end];
      Rows& kept = ends[table];
      kept.table.width = width();
      if (!kept.buffer)
        kept.buffer = std::make_unique<ScratchBuffer>(
            room(topology().tables[table].rows * width() * sizeof(float)));
      work.progress->begin("computing the nodes' rows", nodes.size());
      for (std::size_t first = 0; first < nodes.size(); first += times.size()) {
        check_stop(work.stop);
        const std::size_t count = std::min(times.size(), nodes.size() - first);
        std::array<Seeds, 2> seeds;
        seeds.at(end) = {nodes.subspan(first, count), std::span(times).first(count)};
        sampler->sample_at({Phase::kTest}, seeds[0], slot, seeds[1]);
        const std::span rows = runner.run_layers(read_batch(slot), task_->layers);
        for (std::size_t i = 0; i < count; ++i)
          std::copy_n(&rows[i * width()], width(),
                      &kept.buffer->as<float>()[nodes[first + i] * width()]);
        work.progress->advance(count);
      }
    };
    compute(0, sources);
    compute(topology().seeds.size() - 1, targets);
  }
  rows_ = std::move(ends);
  remove_openmp_registration(getpid());
}

void Inference::run_at(const SafetensorsFile& weights, std::span<const NodeId> wanted,
                       std::span<const Time> times, const std::optional<Reduction>& reduction,
                       const importers::Work& work) {
  const std::unique_ptr<Sampler> sampler = start_sampling(weights, work);

  LayerRunner runner(runner_config(work), runner_data(std::vector<bool>(rows_.size(), true)),
                     weights, SIZE_MAX);

  const bool pairs = task_->tables.size() == 2;
  const std::uint64_t kept = pairs ? 1 : reduction.value_or(Reduction{width(), {}}).width;
  examples_.buffer = std::make_unique<ScratchBuffer>(times.size() * kept * sizeof(float),
                                                     plan_.rows_in_memory ? Path() : scratch_);
  examples_.table.width = kept;
  work.progress->begin("predicting", times.size());
  const std::span slot = slot_->as<std::byte>();
  const BatchKey key{Phase::kTest};
  for (std::uint64_t first = 0; first < times.size(); first += plan_.examples) {
    check_stop(work.stop);
    const std::uint64_t count = std::min(plan_.examples, times.size() - first);
    const std::span out = examples_.buffer->as<float>().subspan(first * kept, count * kept);
    work.progress->advance(count);
    if (pairs) {
      std::vector<Event> events;
      for (std::uint64_t i = first; i < first + count; ++i)
        events.push_back({times[i], wanted[2 * i], wanted[2 * i + 1]});
      sample_events(*sampler, key, events, count, topology().seeds.size() == 1, slot);
      if (task_->shape.pair_features > 0) add_pair_features(topology(), graphs_, events, slot);
      write_logits(runner, read_batch(slot), *task_, out);
      continue;
    }
    std::array<Seeds, 2> seeds;
    seeds.at(task_->tables[0] == topology().seeds[0] ? 0 : 1) = {wanted.subspan(first, count),
                                                                 times.subspan(first, count)};
    sampler->sample_at(key, seeds[0], slot, seeds[1]);
    const std::span rows = runner.run_layers(read_batch(slot), task_->layers);
    if (!reduction) std::ranges::copy(rows, out.begin());
    for (std::uint64_t i = 0; reduction && i < count; ++i)
      reduction->reduce(rows.subspan(i * width(), width()), out.subspan(i * kept, kept));
  }
  remove_openmp_registration(getpid());
}

std::span<const float> Inference::row_at(std::uint64_t example) const {
  return examples_.buffer->as<const float>().subspan(example * examples_.table.width,
                                                     examples_.table.width);
}

}  // namespace millrace

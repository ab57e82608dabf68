#include "scoring/output_maker.h"

#include "engine/sampling/cpu/sampler.h"
#include "job/shapes.h"

namespace millrace {
namespace {

float* output_row(const RowTable& table, NodeId node) {
  return reinterpret_cast<float*>(const_cast<std::byte*>(table.row(node)));
}

}  // namespace

OutputMaker::OutputMaker(const HeldModel& model, const SafetensorsFile& weights)
    : model_(&model), slot_(model.plan().bounds.bytes(), {}) {
  const PredictionTask& task = model.task();
  const ServingPlan& plan = model.plan();
  const std::size_t runners = task.samples() ? 1 : task.layers;
  for (std::size_t layer = 0; layer < runners; ++layer) {
    LearnerData data;
    for (const RowTable& table : model.rows().inputs_of(layer)) data.features.push_back({table});
    runners_.push_back(std::make_unique<LayerRunner>(LearnerConfig{task.shape, plan.bounds}, data,
                                                     weights,
                                                     layer + 1 == runners ? SIZE_MAX : layer + 1));
  }
  if (task.samples()) {
    Dates dates;
    for (std::uint32_t table = 0; table < model.topology().tables.size(); ++table)
      dates.push_back(model.rows().dates_of(table));
    samplers_[{}] = make_cpu_sampler(model.graphs(), dates,
                                     sampling_of(task.card.config, task.dataset), plan.bounds);
    return;
  }
  for (std::size_t layer = 0; layer < task.layers; ++layer) {
    for (const std::uint32_t table : task.stages[layer].tables) {
      Sampling sampling = layer_sampling(task, layer, table);
      sampling.topology.tables[table].rows += plan.spare.nodes();
      samplers_[{layer, table}] = std::make_unique<CpuSampler>(model.graphs(), std::move(sampling),
                                                               model.topology().tables[table].rows);
    }
  }
}

void OutputMaker::compute(std::span<const NewRows::Added> added) {
  const PredictionTask& task = model_->task();
  const std::span slot = slot_.as<std::byte>();
  for (std::size_t layer = 0; layer < task.layers && !task.samples(); ++layer) {
    for (const auto& [table, node, time] : added) {
      const auto sampler = samplers_.find({layer, table});
      if (sampler == samplers_.end()) continue;
      sampler->second->sample(layer_key(layer), {&node, 1}, slot);
      const std::span row = runners_[layer]->run_layer(read_batch(slot), layer, table);
      const std::span out(output_row(model_->rows().inputs_of(layer + 1)[table], node), row.size());
      std::ranges::copy(row, out.begin());
      if (layer + 1 == task.layers && task.card.config.loss == LinkLoss::kSoftmax)
        normalize(out, task.card.link_score.length_power);
    }
  }
}

std::vector<float> OutputMaker::outputs(std::uint32_t table, std::span<const NodeId> nodes,
                                        Time at) {
  const PredictionTask& task = model_->task();
  std::vector<float> all;
  all.reserve(nodes.size() * task.shape.classes);
  if (!task.samples()) {
    const RowTable& rows = model_->rows().inputs_of(task.layers)[table];
    for (const NodeId node : nodes)
      std::copy_n(output_row(rows, node), rows.width, std::back_inserter(all));
    return all;
  }
  const std::span slot = slot_.as<std::byte>();
  while (!nodes.empty()) {
    const std::vector<Time> times(std::min(model_->plan().examples, nodes.size()), at);
    std::array<Seeds, 2> seeds;
    seeds.at(table == model_->topology().seeds[0] ? 0 : 1) = {nodes.first(times.size()), times};
    samplers_.begin()->second->sample_at({Phase::kTest}, seeds[0], slot, seeds[1]);
    std::ranges::copy(runners_[0]->run_layers(read_batch(slot), task.layers),
                      std::back_inserter(all));
    nodes = nodes.subspan(times.size());
  }
  return all;
}

std::vector<float> OutputMaker::score_pairs(const ScorerGraph& graph, std::span<const Link> pairs,
                                            Time at) {
  if (model_->task().shape.pair_features == 0) return {};
  return graph.score(pairs, at, model_->plan().bounds.pairs, model_->topology().tables.size(),
                     slot_.as<std::byte>(),
                     [&](const Batch& batch) { return runners_.back()->score_pairs(batch); });
}

}  // namespace millrace

#include "predict/inference.h"

#include <unistd.h>

#include "engine/collective/collective.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/feature_type.h"
#include "engine/features/encode.h"
#include "engine/features/load.h"
#include "engine/nn/layer_runner.h"
#include "engine/sampling/cpu/sampler.h"
#include "job/shapes.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

void copy_row(std::span<const float> row, std::span<float> kept) {
  std::ranges::copy(row, kept.begin());
}

}  // namespace

ScratchBuffer::ScratchBuffer(std::uint64_t bytes, const Path& scratch) {
  if (scratch.empty()) {
    memory_ = std::make_unique<HugeBuffer>(bytes, "inference");
  } else {
    const UniqueFd file =
        create_scratch_file(bytes, scratch, "a layer that does not fit in memory");
    file_ = std::make_unique<Mapping>(file.get(), Access::kWrite);
  }
}

std::uint64_t Inference::most_edges_of(NodeId node) const {
  if (config().sample_type->walks)
    return 1 + std::uint64_t{config().num_random_walk} * config().random_walk_length;

  const std::int64_t draws =
      config().sample_type->replaces ? std::ranges::max(config().eval_fanout) : 0;
  const EdgeOffset degree = graph_.offsets[node + std::size_t{1}] - graph_.offsets[node];
  return 1 + std::max(static_cast<std::int64_t>(degree), draws);
}

void Inference::load(const importers::Work& work) {
  work.progress->begin("reading the graph");
  const DatasetShape& shape = dataset_->shape;
  const auto load = [&](const ArraySpec& array) {
    const auto memory = std::make_shared<ScratchBuffer>(array.loaded_bytes(shape), Path());
    arrays_.set(array, memory->as<std::byte>(), memory);
    arrays_.read(*dataset_, array, work.stop);
    arrays_.derive(array, work.stop);
  };
  load(arrays::kOffsets);
  graph_.offsets = arrays_.as<EdgeOffset>(arrays::kOffsets);
  std::uint64_t edges = 0;
  for (NodeId node = 0; node < shape.nodes; ++node) edges = std::max(edges, most_edges_of(node));
  plan_ = plan_inference(*task_, shape, site_, edges);
  slot_ = std::make_unique<ScratchBuffer>(plan_.bounds.bytes(), Path());

  load_neighbors(*dataset_, {}, work.stop);
  const auto neighbors = std::make_shared<Mapping>(dataset_->neighbors().fd(), Access::kRead);
  arrays_.set(arrays::kNeighbors, neighbors->bytes(), neighbors);
  for (const ArraySpec* const array : arrays_for(config(), shape, ArraySpec::kGraph)) {
    if (array != &arrays::kOffsets && array != &arrays::kNeighbors) load(*array);
  }
  graph_ = arrays_.graph();
}

void Inference::for_each_batch(std::size_t layer, const std::vector<bool>& needed,
                               const importers::Work& work, const Visit& visit) const {
  Sampling sampling = sampling_of(config());
  sampling.fanout = sampling.eval_fanout = {config().eval_fanout[layer]};
  sampling.fixed_evaluation = false;  // It would take this one hop for the first layer's.
  if (sampling.fanout[0] == kAllNeighbors && !sampling.method->walks && !sampling.method->weighted)
    sampling.method = &kUniform;  // The others take the same edges, more slowly.
  CpuSampler sampler(graph_, sampling);
  std::vector<NodeId> seeds;
  std::uint64_t edges = 0;
  const auto flush = [&] {
    check_stop(work.stop);
    sampler.sample(layer_key(layer), seeds, slot_->as<std::byte>());
    visit(read_batch(slot_->as<std::byte>()));
    work.progress->advance(seeds.size());
    seeds.clear();
    edges = 0;
  };
  for (NodeId node = 0; node < graph_.nodes(); ++node) {
    if (!needed.empty() && !needed[node]) continue;
    if (seeds.size() == plan_.bounds.layers[0].destinations ||
        edges + most_edges_of(node) > plan_.bounds.layers[0].edges)
      flush();
    seeds.push_back(node);
    edges += most_edges_of(node);
  }
  if (!seeds.empty()) flush();
}

LearnerConfig Inference::runner_config(const RowTable& table, const importers::Work& work) const {
  LearnerConfig config{.shape = task_->shape,
                       .bounds = plan_.bounds,
                       .threads = task_->card.config.threads,
                       .warn = warn_};
  if (!gpu_) return config;
  config.on_gpu = true;
  config.await = [stop = work.stop](const std::function<bool()>& done) {
    Collective({.allgather = {}, .abandoned = [&] { return stop.stop_requested(); }})
        .await(done, "finish a batch");
  };
  if (plan_.gpu_bytes + graph_.nodes() * table.cached_row_bytes() <= gpu_->free_bytes)
    config.cache_rows = graph_.nodes();
  return config;
}

RowTable Inference::load_inputs(const importers::Work& work) {
  work.progress->begin("reading the features");
  const DatasetShape& dataset = dataset_->shape;
  const std::uint64_t width = task_->shape.features;
  const FeatureType held = held_type(config(), dataset);
  const InputFile* const file = dataset_->features();
  const bool makes = task_->encodes || task_->layers == 0 || file == nullptr;
  if (makes || plan_.features_in_memory)
    rows_ = std::make_unique<ScratchBuffer>(dataset.nodes * width * size_of(held),
                                            plan_.features_in_memory ? Path() : scratch_);
  const std::span out = rows_ ? rows_->as<std::byte>() : std::span<std::byte>();
  if (makes) {
    encode_features(task_->card.encoding, *dataset_, graph_.offsets, held, out, work.stop);
  } else {
    load_features(*file, width, dataset.feature_type, held, out, work.stop);
    features_ = std::make_unique<Mapping>(file->fd(), Access::kRead);
  }
  return rows_ ? RowTable{out.data(), width, held, held}
               : feature_table(config(), dataset, features_->bytes());
}

std::uint64_t Inference::place_of(NodeId node) const {
  return kept_nodes_.empty() ? node
                             : std::ranges::lower_bound(kept_nodes_, node) - kept_nodes_.begin();
}

std::span<const float> Inference::row_of(NodeId node) const {
  return rows_->as<const float>().subspan(place_of(node) * kept_width_, kept_width_);
}

std::vector<std::vector<bool>> Inference::needed_by(std::span<const NodeId> wanted,
                                                    const importers::Work& work) const {
  std::vector needed(task_->layers, std::vector<bool>(wanted.empty() ? 0 : dataset_->shape.nodes));
  for (const NodeId node : wanted) needed.back()[node] = true;
  for (std::size_t layer = task_->layers - 1; layer > 0 && !wanted.empty(); --layer) {
    work.progress->begin("finding the nodes that those depend on");
    for_each_batch(layer, needed[layer], work, [&](const Batch& batch) {
      for (const std::span<const NodeId> rows : batch.feature_rows()) {
        for (const NodeId row : rows) needed[layer - 1][row] = true;
      }
    });
  }
  return needed;
}

void Inference::run(const SafetensorsFile& weights, std::span<const NodeId> wanted,
                    const std::optional<Reduction>& reduction, const importers::Work& work) {
  load(work);
  kept_width_ = reduction ? reduction->width : width();
  if (task_->layers == 0) {
    if (load_inputs(work).stored == FeatureType::kF16) {
      auto wide =
          std::make_unique<ScratchBuffer>(rows_->as<Half>().size() * sizeof(float), scratch_);
      to_float(rows_->as<Half>(), wide->as<float>());
      rows_ = std::move(wide);
    }
    return;
  }
  if (gpu_) select_gpu(gpu_->device);
  const DatasetShape& dataset = dataset_->shape;
  const std::vector<std::vector<bool>> needed = needed_by(wanted, work);

  RowTable table = load_inputs(work);
  bool pinnable = plan_.features_in_memory;
  for (std::size_t layer = 0; layer < task_->layers; ++layer) {
    work.progress->begin(fmt::format("layer {} of {}", layer + 1, task_->layers),
                         wanted.empty()
                             ? dataset.nodes
                             : std::count(needed[layer].begin(), needed[layer].end(), true));
    const std::uint64_t width = task_->shape.outputs(layer);
    const bool last = layer + 1 == task_->layers;
    if (last) {
      kept_nodes_.assign(wanted.begin(), wanted.end());
      std::ranges::sort(kept_nodes_);
      kept_nodes_.erase(std::ranges::unique(kept_nodes_).begin(), kept_nodes_.end());
    }
    const auto keep = last && reduction ? reduction->reduce : copy_row;
    const std::uint64_t kept = last ? kept_width_ : width;
    auto next = std::make_unique<ScratchBuffer>(
        (kept_nodes_.empty() ? dataset.nodes : kept_nodes_.size()) * kept * sizeof(float),
        plan_.rows_in_memory ? Path() : scratch_);
    {
      LayerRunner runner(runner_config(table, work),
                         {table,
                          dataset.nodes,
                          {},
                          dataset_->folder / "feat.bin",
                          pinnable ? rows_->as<std::byte>() : std::span<std::byte>(),
                          slot_->as<std::byte>(),
                          !pinnable},
                         weights, layer);
      for_each_batch(layer, needed[layer], work, [&](const Batch& batch) {
        const std::span<const float> rows = runner.run(batch);
        for (std::size_t i = 0; i < batch.seeds().size(); ++i) {
          const std::span out = next->as<float>().subspan(place_of(batch.seeds()[i]) * kept, kept);
          keep(rows.subspan(i * width, width), out);
        }
      });
      remove_openmp_registration(getpid());
    }
    rows_ = std::move(next);
    table = {rows_->as<std::byte>().data(), width};
    pinnable = plan_.rows_in_memory;
  }
}

}  // namespace millrace

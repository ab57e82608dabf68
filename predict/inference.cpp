#include "predict/inference.h"

#include <unistd.h>

#include "base/parallel.h"
#include "engine/collective/collective.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/feature_type.h"
#include "engine/dataset/id_hashes.h"
#include "engine/features/cpu/row_sums.h"
#include "engine/features/graph_inputs.h"
#include "engine/features/load.h"
#include "engine/nn/embedding_file.h"
#include "engine/nn/layer_runner.h"
#include "engine/sampling/cpu/sampler.h"
#include "engine/sampling/events.h"
#include "job/links.h"
#include "job/shapes.h"
#include "worker/trainer_process.h"

namespace millrace {

ScratchBuffer::ScratchBuffer(std::uint64_t bytes, const Path& scratch, std::uint64_t spare)
    : bytes_(bytes) {
  if (scratch.empty()) {
    memory_ = std::make_unique<HugeBuffer>(bytes + spare, "inference");
  } else {
    const UniqueFd file =
        create_scratch_file(bytes + spare, scratch, "a layer that does not fit in memory");
    file_ = std::make_unique<Mapping>(file.get(), Access::kWrite);
  }
}

Sampling layer_sampling(const PredictionTask& task, std::size_t layer, std::uint32_t table) {
  Sampling sampling = sampling_of(task.card.config, task.dataset);
  Topology& hop = sampling.topology;
  hop.seeds = {table};
  hop.links.reset();
  for (Topology::Relation& relation : hop.relations) {
    if (const auto own = relation.own_fanout(layer)) relation.fanout = {*own};
  }
  sampling.fanout = hop.has_head() ? Fanout() : Fanout{task.card.config.eval_fanout[layer]};
  sampling.eval_fanout.clear();
  sampling.fixed_evaluation = false;  // It would take this one hop for the first layer's.
  const auto takes_all = [](const HopPlan::Draw& draw) { return draw.fanout == kAllNeighbors; };
  if (std::ranges::all_of(sampling.plan(true)[0].draws, takes_all) && !sampling.method->walks &&
      !sampling.method->weighted)
    sampling.method = &kUniform;  // The others take the same edges, more slowly.
  return sampling;
}

std::uint64_t Inference::most_edges_of(NodeId node, const HopPlan& hop) const {
  std::uint64_t edges = 1;
  for (const auto& [relation, fanout, method] : hop.draws) {
    const std::span offsets = graphs_[relation].offsets;
    const auto degree = static_cast<std::int64_t>(offsets[node + std::size_t{1}] - offsets[node]);
    edges += method->walks ? std::int64_t{config().num_random_walk} * config().random_walk_length
                           : std::max<std::int64_t>(degree, method->replaces ? fanout : 0);
  }
  return edges;
}

void Inference::load_graph(const importers::Work& work) {
  work.progress->begin("reading the graph");
  const std::vector used = arrays_for(config(), task_->dataset, ArraySpec::kGraph);
  arrays_.resize(topology().relations.size());
  const auto load = [&](const JobArray& array) {
    ArraySet& loaded = arrays_[array.relation];
    const Dataset& part = *task_->parts.relations[array.relation];
    if (array.spec == &arrays::kNeighbors && !spare_.any()) {
      load_neighbors(part, {}, work.stop);
      const auto file = std::make_shared<Mapping>(part.neighbors().fd(), Access::kRead);
      loaded.set(*array.spec, file->bytes(), file);
      return;
    }
    const auto memory = std::make_shared<ScratchBuffer>(array.bytes, Path(), spare_.graph_bytes());
    loaded.set(*array.spec, memory->as<std::byte>(), memory);
    loaded.read(part, *array.spec, work.stop);
    loaded.derive(*array.spec, work.stop);
  };
  // The offsets tell how large a batch must be, and so whether the rest fits.
  for (const JobArray& array : used) {
    if (array.spec != &arrays::kOffsets) continue;
    load(array);
    graphs_.push_back({arrays_[array.relation].as<EdgeOffset>(arrays::kOffsets), {}});
  }
  std::uint64_t edges = 0;
  for (std::size_t layer = 0; layer < task_->layers && !topology().timing; ++layer) {
    for (const std::uint32_t table : task_->stages[layer].tables) {
      const HopPlan hop = layer_sampling(*task_, layer, table).plan(true)[0];
      for (NodeId node = 0; node < topology().tables[table].rows; ++node)
        edges = std::max(edges, most_edges_of(node, hop));
    }
  }
  plan_ = plan_inference(*task_, site_, edges);
  slot_ = std::make_unique<ScratchBuffer>(plan_.bounds.bytes(), Path());

  for (const JobArray& array : used) {
    if (array.spec != &arrays::kOffsets) load(array);
  }
  std::ranges::transform(arrays_, graphs_.begin(), &ArraySet::graph);
}

void Inference::for_each_batch(std::size_t layer, std::uint32_t table,
                               const std::vector<bool>& needed, const importers::Work& work,
                               const Visit& visit) const {
  const Sampling sampling = layer_sampling(*task_, layer, table);
  const HopPlan hop = sampling.plan(true)[0];
  CpuSampler sampler(graphs_, sampling);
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
  for (NodeId node = 0; node < topology().tables[table].rows; ++node) {
    if (!needed.empty() && !needed[node]) continue;
    const std::uint64_t more = most_edges_of(node, hop);
    if (seeds.size() == plan_.bounds.layers[0].destinations ||
        edges + more > plan_.bounds.layers[0].edges)
      flush();
    seeds.push_back(node);
    edges += more;
  }
  if (!seeds.empty()) flush();
}

LearnerConfig Inference::runner_config(const importers::Work& work) const {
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
  return config;
}

std::vector<bool> Inference::tables_read(std::size_t layer, std::uint32_t table) const {
  std::vector<bool> read(rows_.size());
  read[table] = true;
  for (const std::uint32_t r : task_->stages[layer].relations) {
    const Topology::Relation& relation = topology().relations[r];
    if (relation.target == table)
      read[relation.source] = read[relation.edge_table.value_or(table)] = true;
  }
  return read;
}

/// A GPU holds whole each table that it has room for.
LearnerData Inference::runner_data(const std::vector<bool>& read) const {
  LearnerData data{std::vector<FeatureData>(rows_.size()), {}, slot_->as<std::byte>()};
  std::uint64_t on_gpu = plan_.gpu_bytes;
  for (std::size_t place = 0; place < rows_.size(); ++place) {
    if (!read[place]) continue;
    const Rows& rows = rows_[place];
    const std::uint64_t count = topology().tables[place].rows;
    const std::uint64_t bytes = count * rows.table.cached_row_bytes();
    const bool fits = gpu_ && on_gpu + bytes <= gpu_->free_bytes;
    if (fits) on_gpu += bytes;
    data.features[place] = {rows.table,
                            count,
                            task_->parts.tables[place]->folder / "feat.bin",
                            rows.pinnable ? rows.buffer->as<std::byte>() : std::span<std::byte>(),
                            !rows.pinnable,
                            fits ? count : 0};
  }
  return data;
}

void Inference::load_inputs(const importers::Work& work) {
  work.progress->begin("reading the features");
  const FeatureType held = held_type(config(), task_->dataset);
  rows_.resize(topology().tables.size());
  std::vector<RowTable> loaded(rows_.size());
  for (const std::uint32_t place : encoding_order(topology(), task_->card.encodings)) {
    const Topology::Table& table = topology().tables[place];
    if (table.width == 0) continue;
    const Dataset& part = *task_->parts.tables[place];
    const InputFile* const file = part.features();
    const FeatureType stored = part.shape.feature_type;
    const bool encodes = table.encoded || task_->layers == 0 || file == nullptr;
    const FeatureType type = encodes ? held : loaded_type(stored, held);
    Rows& rows = rows_[place];
    rows.pinnable = plan_.features_in_memory;
    if (encodes || plan_.features_in_memory)
      rows.buffer = std::make_shared<ScratchBuffer>(
          table_bytes(type, table.rows, table.width), plan_.features_in_memory ? Path() : scratch_,
          spare_.rows_of(table) * table.width * size_of(type));
    const std::span out = rows.buffer ? rows.buffer->as<std::byte>() : std::span<std::byte>();
    if (encodes) {
      encode_features(task_->card.encodings[place], part,
                      neighborhoods_of(topology(), place, graphs_, loaded), type, out, work.stop);
    } else {
      load_features(*file, table.rows, table.width, stored, type, out, work.stop);
      rows.file = Mapping(file->fd(), Access::kRead);
    }
    rows.table = rows.buffer ? RowTable::over(out, table.width, type, type)
                             : RowTable::over(rows.file.bytes(), table.width, stored, type);
    // A new row may lie beyond its columns' levels.
    if (type == FeatureType::kInt8 && spare_.any()) widen_inputs(place, plan_.features_in_memory);
    loaded[place] = rows.table;
  }
}

void Inference::add_embeddings(const SafetensorsFile& weights, const importers::Work& work) {
  std::optional<std::size_t> known;
  known_.resize(rows_.size());
  for (std::uint32_t place = 0; place < rows_.size(); ++place) {
    const Topology::Table& table = topology().tables[place];
    if (table.learned == 0) continue;
    work.progress->begin("reading the embeddings");
    const std::uint64_t width = task_->shape.inputs(0, place);
    Rows wide{.pinnable = plan_.features_in_memory};
    wide.buffer = rows_buffer(place, table.rows, width * sizeof(float), plan_.features_in_memory);
    wide.table = {wide.buffer->as<std::byte>().data(), width};
    const std::span values = wide.buffer->as<float>();
    for (NodeId node = 0; node < table.rows && width > table.learned; ++node)
      mean_rows(rows_[place].table, {std::array{0U, 1U}, &node}, width, &values[node * width]);
    std::vector<std::uint64_t> ids(table.rows);
    for_each_id_hash(*task_->parts.tables[place], work.stop,
                     [&](NodeId node, std::uint64_t hash) { ids[node] = hash; });
    known_[place] = load_embeddings(
        weights, graphs_,
        {&task_->shape, config().seed, place, ids, &values[width - table.learned], width});
    known = known.value_or(0) + known_[place].count;
    rows_[place] = std::move(wide);
  }
  if (known == std::size_t{0})
    fail(Kind::kInvalid,
         "the model has learnt an embedding for each node, and knows none of this dataset's ids. "
         "Write the ids as they were in training. For a graph of other nodes, train on it, or "
         "train with --node-embeddings 0.");
}

void Inference::widen_inputs(std::uint32_t table, bool in_memory) {
  Rows& rows = rows_[table];
  const RowTable& narrow = rows.table;
  if (narrow.stored == FeatureType::kF32) return;
  const std::uint64_t count = topology().tables[table].rows;
  auto wide = rows_buffer(table, count, narrow.width * sizeof(float), in_memory);
  for (std::uint64_t row = 0; row < count; ++row)
    decode_row(narrow.stored, narrow.row(row), narrow.scales,
               wide->as<float>().subspan(row * narrow.width, narrow.width));
  rows.table = {wide->as<std::byte>().data(), narrow.width};
  rows.buffer = std::move(wide);
}

std::span<const float> Inference::row_of(std::uint32_t table, NodeId node) const {
  const Rows& rows = rows_[table];
  return rows.buffer->as<const float>().subspan(rows.place_of(node) * rows.table.width,
                                                rows.table.width);
}

std::vector<Inference::Needed> Inference::needed_by(std::span<const NodeId> wanted,
                                                    const importers::Work& work) const {
  std::vector needed(task_->layers, Needed(topology().tables.size()));
  if (wanted.empty()) return needed;
  for (std::size_t layer = 0; layer < task_->layers; ++layer) {
    for (const std::uint32_t table : task_->stages[layer].tables)
      needed[layer][table].resize(topology().tables[table].rows);
  }
  for (std::size_t i = 0; i < wanted.size(); ++i)
    needed.back()[task_->tables[i % task_->tables.size()]][wanted[i]] = true;
  for (std::size_t layer = task_->layers - 1; layer > 0; --layer) {
    work.progress->begin("finding the nodes that those depend on");
    const auto mark = [&](const Batch& batch) {
      for (const auto& [table, rows] : batch.feature_rows()) {
        if (topology().tables[table].of_edges) continue;
        for (const NodeId row : rows) needed[layer - 1][table][row] = true;
      }
    };
    for (const std::uint32_t table : task_->stages[layer].tables)
      for_each_batch(layer, table, needed[layer][table], work, mark);
  }
  return needed;
}

Inference::Rows Inference::run_layer(const SafetensorsFile& weights, std::size_t layer,
                                     std::uint32_t table, const std::vector<bool>& needed,
                                     const Reduction& reduction,
                                     const importers::Work& work) const {
  const Topology::Table& whole = topology().tables[table];
  work.progress->begin(
      fmt::format("layer {} of {}", layer + 1, task_->layers) +
          (whole.name.empty() ? "" : ", for " + whole.name),
      needed.empty() ? whole.rows : std::count(needed.begin(), needed.end(), true));
  Rows next{.pinnable = plan_.rows_in_memory};
  for (NodeId node = 0; node < needed.size() && layer + 1 == task_->layers; ++node) {
    if (needed[node]) next.nodes.push_back(node);
  }
  const std::uint64_t width = task_->shape.outputs(layer);
  const std::uint64_t kept = reduction.width;
  next.buffer = rows_buffer(table, next.nodes.empty() ? whole.rows : next.nodes.size(),
                            kept * sizeof(float), plan_.rows_in_memory);
  const std::span bytes = next.buffer->as<std::byte>();
  next.table = {bytes.data(), kept};
  // Or the one thread that stores the rows would clear all their pages, while the others wait.
  const auto touch = [&](std::uint64_t first, std::uint64_t /*count*/) { bytes[first] = {}; };
  if (plan_.rows_in_memory) for_each_chunk(bytes.size(), kHugePage, work.stop, touch, work.threads);
  LayerRunner runner(runner_config(work), runner_data(tables_read(layer, table)), weights,
                     layer + 1);
  for_each_batch(layer, table, needed, work, [&](const Batch& batch) {
    const std::span<const float> rows = runner.run_layer(batch, layer, table);
    for (std::size_t i = 0; const NodeId seed : batch.seeds()) {
      reduction.reduce(rows.subspan(i++ * width, width),
                       next.buffer->as<float>().subspan(next.place_of(seed) * kept, kept));
    }
  });
  remove_openmp_registration(getpid());
  return next;
}

void Inference::run(const SafetensorsFile& weights, std::span<const NodeId> wanted,
                    const std::optional<Reduction>& reduction, const importers::Work& work) {
  load_graph(work);
  if (task_->layers == 0) {
    load_inputs(work);
    widen_inputs(task_->tables[0], /*in_memory=*/scratch_.empty());
    return;
  }
  if (gpu_) select_gpu(gpu_->device);
  const std::vector<Needed> needed = needed_by(wanted, work);
  load_inputs(work);
  add_embeddings(weights, work);
  hold_rows();
  for (std::size_t layer = 0; layer < task_->layers; ++layer) {
    const bool cosines = layer + 1 == task_->layers && config().loss == LinkLoss::kSoftmax;
    const Reduction whole{task_->shape.outputs(layer),
                          [&](std::span<const float> row, std::span<float> kept) {
                            std::ranges::copy(row, kept.begin());
                            if (cosines) normalize(kept, task_->card.link_score.length_power);
                          }};
    std::vector<Rows> next(rows_.size());
    for (const std::uint32_t table : task_->stages[layer].tables) {
      next[table] = run_layer(weights, layer, table, needed[layer][table],
                              layer + 1 == task_->layers ? reduction.value_or(whole) : whole, work);
    }
    // Every layer reads the edges' features.
    for (std::size_t table = 0; table < rows_.size(); ++table) {
      if (!topology().tables[table].of_edges || next[table].buffer)
        rows_[table] = std::move(next[table]);
    }
    hold_rows();
  }
}

void Inference::hold(const SafetensorsFile& weights, const SpareRoom& spare,
                     const importers::Work& work) {
  spare_ = spare;
  if (task_->samples()) {
    start_sampling(weights, work);
    hold_rows();
  } else {
    run(weights, {}, std::nullopt, work);
  }
  slot_.reset();
}

void Inference::hold_rows() {
  if (!spare_.any()) return;
  std::vector<RowTable>& tables = held_tables_.emplace_back();
  for (const Rows& rows : rows_) {
    tables.push_back(rows.table);
    held_buffers_.push_back(rows.buffer);
  }
}

std::shared_ptr<ScratchBuffer> Inference::rows_buffer(std::uint32_t table, std::uint64_t rows,
                                                      std::uint64_t row_bytes,
                                                      bool in_memory) const {
  return std::make_shared<ScratchBuffer>(rows * row_bytes, in_memory ? Path() : scratch_,
                                         spare_.rows_of(topology().tables[table]) * row_bytes);
}

const UndirectedLinks& Inference::links(Time horizon) {
  if (!links_)
    links_.emplace(graphs_[topology().links.value_or(0)], topology().link_shift(), horizon);
  return *links_;
}

std::function<std::vector<float>(std::span<const Link>)> Inference::scorer(
    const SafetensorsFile& weights, Time now, const importers::Work& work) {
  if (task_->shape.pair_features == 0) return nullptr;
  const auto runner = std::make_shared<LayerRunner>(
      runner_config(work), runner_data(std::vector<bool>(rows_.size())), weights, SIZE_MAX);
  const ScorerGraph graph = scores_apart(config()) ? ScorerGraph{{}, {links().graph()}}
                                                   : ScorerGraph{topology(), graphs_};
  return [=, this, stop = work.stop](std::span<const Link> pairs) {
    return graph.score(pairs, now, plan_.bounds.pairs, rows_.size(), slot_->as<std::byte>(),
                       [&](const Batch& batch) {
                         check_stop(stop);
                         return runner->score_pairs(batch);
                       });
  };
}

}  // namespace millrace

#include "plan/serving_plan.h"

#include "engine/nn/embedding_file.h"
#include "engine/sampling/sampler.h"
#include "engine/sampling/undirected_links.h"
#include "job/shapes.h"
#include "plan/overheads.h"

namespace millrace {
namespace {

constexpr std::uint64_t kPairsAtOnce = 256;

/// Lifts the limit on a new node's edges. With times, a batch is planned by the dataset's degrees,
/// so this returns how many of its nodes a new one may count for. The limit then stays for a
/// reference, and for a fanout of -1.
std::uint64_t admit_new_edges(PredictionTask& task) {
  std::uint64_t worth = 1;
  for (std::uint32_t r = 0; r < task.shape.topology.relations.size(); ++r) {
    Topology::Relation& relation = task.shape.topology.relations[r];
    if (task.samples()) {
      std::uint64_t& planned = task.dataset.typed.relations[r].max_degree;
      relation.max_degree = planned = std::max<std::uint64_t>(1, planned);
      Fanout fanout = task.card.config.eval_fanout;
      fanout.insert(fanout.end(), relation.fanout.begin(), relation.fanout.end());
      if (relation.referenced || task.shape.topology.is_end(r) ||
          std::ranges::count(fanout, kAllNeighbors) > 0)
        continue;
      worth = std::max(worth, ceil_div(std::ranges::max(fanout), planned));
    }
    relation.max_degree = UINT32_MAX;
  }
  return worth;
}

/// What a worker needs to sample a batch and run the model on it.
std::uint64_t batch_bytes(const PredictionTask& task, const BatchBounds& bounds) {
  const std::uint64_t runners = task.samples() ? 1 : task.layers;
  return bounds.bytes() + runners * learner_bytes(task.shape, bounds, 1) +
         (task.samples() ? cpu_sampler_bytes(bounds, false)
                         : runners * task.shape.topology.tables.size() * 2 * kHugePage);
}

void bound_served_batch(const PredictionTask& task, std::uint64_t new_node_worth,
                        ServingPlan& plan) {
  constexpr std::uint64_t kMostWorkspace = 32 * kMiB;
  const Sampling sampling = sampling_of(task.card.config, task.dataset);
  if (task.samples()) {
    // Only suggestions compute many rows at once.
    for (plan.examples = task.shape.on_links ? 64 : 1;; plan.examples /= 2) {
      plan.bounds =
          bound_batch(std::max(plan.examples, new_node_worth), sampling).within(kMaxBatchBytes);
      if (plan.examples == 1 || batch_bytes(task, plan.bounds) <= kMostWorkspace) break;
    }
  } else {
    // Draws with replacement, and walks, may outnumber a node's edges.
    std::uint64_t draws = kMostVisits;
    for (const HopPlan& hop : sampling.plan(true)) {
      for (const HopPlan::Draw& draw : hop.draws) draws += std::max(0, draw.fanout);
    }
    plan.bounds = {.layers = std::vector<BatchBounds::Layer>(task.shape.layers,
                                                             {1, SpareRoom::kEdgesEach + draws}),
                   .weighted = true,
                   .topology = task.shape.topology};
  }
  plan.bounds.pair_features = task.shape.pair_features;
  plan.bounds.pairs = task.shape.pair_features > 0 ? kPairsAtOnce : 0;
}

/// The inputs are held twice while embeddings are put beside them.
std::uint64_t served_row_bytes(const PredictionTask& task, const SpareRoom& spare) {
  const ModelShape& shape = task.shape;
  const auto rows_of = [&](std::uint32_t table) {
    return shape.topology.tables[table].rows + spare.rows_of(shape.topology.tables[table]);
  };
  std::uint64_t bytes = 0;
  for (std::uint32_t place = 0; const Topology::Table& table : shape.topology.tables) {
    const std::uint64_t wide = table.learned > 0 ? shape.inputs(0, place) * sizeof(float) : 0;
    // A table of int8 is widened.
    const FeatureType held = held_type(task.card.config, task.dataset);
    const bool widens =
        loaded_type(task.parts.tables[place]->shape.feature_type, held) == FeatureType::kInt8;
    bytes += rows_of(place++) * (table.width * (widens ? 1 + sizeof(float) : size_of(held)) + wide);
  }
  for (std::size_t layer = 0; layer < task.layers && !task.samples(); ++layer) {
    for (const std::uint32_t table : task.stages[layer].tables)
      bytes += rows_of(table) * shape.outputs(layer) * sizeof(float);
  }
  return bytes;
}

/// What suggestions are found in, and what each worker takes to find them.
std::uint64_t served_link_bytes(const PredictionTask& task, const SpareRoom& spare) {
  const Topology& topology = task.shape.topology;
  if (!task.shape.on_links) return 0;
  const std::uint64_t targets = topology.tables[task.tables[1]].rows;
  const std::uint64_t edges = topology.relations[topology.links.value_or(0)].edges;
  const bool at_any_time =
      task.samples() && targets <= kMostTargetsAtAnyTime && edges <= kMostLinksAtAnyTime;
  const std::uint64_t pool = UndirectedLinks::bytes_needed(topology.nodes(), edges) +
                             (task.samples() ? targets * task.shape.classes * sizeof(float) : 0);
  return pool + spare.workers * ((at_any_time ? pool : 0) +
                                 Ranker::bytes_needed(1, kMostServedSuggestions, targets, 1));
}

}  // namespace

ServingPlan plan_serving(PredictionTask& task, int workers, const MemoryBudget& budget) {
  constexpr std::uint64_t kBytesPerId = 48;
  constexpr std::uint64_t kBytesPerValue = 160;  // Of an answer, as JSON and as text.
  const std::uint64_t new_node_worth = admit_new_edges(task);
  const Topology& topology = task.shape.topology;
  ServingPlan plan{{static_cast<std::uint64_t>(workers)}, {}};
  for (const Topology::Table& table : topology.tables) {
    if (table.rows + plan.spare.rows_of(table) > kMaxNodes)
      fail(Kind::kInvalid, "{} leave no number for a new one.", counted(table.rows, "row"));
  }
  bound_served_batch(task, new_node_worth, plan);
  const std::uint64_t each = batch_bytes(task, plan.bounds) + kMostAnsweredValues * kBytesPerValue;
  const JobConfig& config = task.card.config;
  const std::uint64_t arrays = arrays_for(config, task.dataset, ArraySpec::kGraph).size();
  // That has what the pass over the graph takes besides its rows.
  const InferencePlan pass = plan_inference(task, {{kSizeCeiling, ""}});
  plan.items = {
      {"graph",
       loaded_bytes(config, task.dataset, ArraySpec::kGraph) + topology.date_bytes() +
           arrays * plan.spare.graph_bytes() + served_link_bytes(task, plan.spare),
       "in memory"},
      {"rows", served_row_bytes(task, plan.spare),
       task.samples() ? "the inputs" : "each node's input to each layer, and its outputs",
       "train with a lower --hidden"},
      {"ids", topology.rows() * kBytesPerId + topology.embeddings() * kBytesToMatchAnId,
       "and times"},
      {"workers", capped_product({plan.spare.workers, each}),
       fmt::format("{} x {}", workers, human_bytes(each)), "lower --workers"},
      {"loading", task.samples() ? kPredictorOverhead : pass.items[1].bytes + pass.bounds.bytes(),
       "the program, and its pass over the graph"}};
  if (total_of(plan.items) > budget.bytes)
    fail(Kind::kNoRoom, "this model needs {} of memory, and there is {} {}.{}",
         human_bytes(total_of(plan.items)), human_bytes(budget.bytes), budget.source,
         items_text(plan.items));
  return plan;
}

}  // namespace millrace

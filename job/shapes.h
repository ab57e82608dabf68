#pragma once

#include <algorithm>
#include <cmath>

#include <utility>
#include "engine/dataset/arrays.h"
#include "engine/dataset/labels.h"
#include "engine/features/row_table.h"
#include "engine/nn/cpu/products.h"
#include "engine/nn/footprint.h"
#include "engine/sampling/pair_features.h"
#include "engine/sampling/ranking_pairs.h"
#include "job/config.h"

namespace millrace {

// The shapes and sizes that follow from a job and its dataset.

inline FeatureType held_type(const JobConfig& config, const DatasetShape& dataset) {
  const FeatureType asked = config.feature_dtype.value_or(dataset.feature_type);
  const bool encodes = dataset.encoded_dim > 0 ||
                       std::ranges::any_of(dataset.typed.tables, &Topology::Table::encoded);
  return encodes ? asked : loaded_type(dataset.feature_type, asked);
}

/// The most that one of the table's rows takes in a job that holds its features in that type.
inline std::uint64_t held_row_bytes(const Topology::Table& table, FeatureType held) {
  return table.width * size_of(table.encoded ? held : loaded_type(table.type, held));
}

inline std::uint64_t held_bytes(const Topology& topology, FeatureType held) {
  std::uint64_t bytes = 0;
  for (const Topology::Table& table : topology.tables)
    bytes += table.rows * held_row_bytes(table, held);
  return bytes;
}

/// The job's view of one of its tables, without its cache.
inline RowTable feature_table(const JobConfig& config, const DatasetShape& dataset,
                              std::size_t table, std::span<const std::byte> bytes) {
  const Topology::Table stored = dataset.topology().tables[table];
  return RowTable::over(bytes, stored.width, stored.type, held_type(config, dataset));
}

/// The most that a row takes in a cache, however it is stored, on average over the tables.
inline std::uint64_t cached_row_bytes(const JobConfig& config, const DatasetShape& dataset) {
  return ceil_div(held_bytes(dataset.topology(), held_type(config, dataset)), dataset.rows());
}

/// The advice for a job whose batches take too much. `others` goes on from "--batch-size,
/// --fanout".
inline std::string smaller_batches(const JobConfig& config, const std::string& others) {
  if (std::ranges::count(config.fanout, kAllNeighbors) > 0)
    return "lower --slot-bytes, or give --fanout a limit in place of -1";
  if (std::ranges::count(config.eval_fanout, kAllNeighbors) > 0)
    return "lower --slot-bytes, or give --eval-fanout a limit in place of -1";
  return others.empty() ? "lower --batch-size or --fanout"
                        : "lower --batch-size, --fanout" + others;
}

inline ModelShape model_shape(const JobConfig& config, const DatasetShape& dataset) {
  Topology topology = dataset.topology();
  if (!topology.typed()) topology.tables[0].learned = config.node_embeddings;
  return {.features = dataset.feature_dim,
          .hidden = config.hidden,
          .classes = dataset.classes,
          .layers = config.fanout.size() + (dataset.typed.has_head() ? 1 : 0),
          .type = config.model,
          .reduce = config.aggregation,
          .heads = config.heads,
          .residual = config.residual,
          .layer_norm = config.layer_norm,
          .topology = std::move(topology),
          .pair_features = config.pair_features ? PairFeatures::width(dataset.typed) : 0,
          .on_links = config.on_links()};
}

inline Sampling sampling_of(const JobConfig& config, const DatasetShape& dataset = {}) {
  return suited_to(model_shape(config, dataset),
                   {.fanout = config.fanout,
                    .seed = config.seed,
                    .method = config.sample_type,
                    .walks = {config.num_random_walk, config.random_walk_length,
                              config.random_walk_restart_prob},
                    .eval_fanout = config.eval_fanout,
                    .fixed_evaluation = config.revision >= 2,
                    .weighted_sums = config.revision >= 2});
}

/// A stored dataset's shape as this job sees it, which is what every plan takes. Its features are
/// the model's inputs. For links, the
/// outputs are an embedding, and the splits count edges: a little more than they will have.
inline DatasetShape shape_for(const JobConfig& config, DatasetShape dataset) {
  if (dataset.encoded_dim > 0) {
    dataset.feature_dim = dataset.encoded_dim;
    dataset.feature_type = held_type(config, dataset);
  }
  for (Topology::Table& table : dataset.typed.tables) {
    if (table.encoded) table.type = held_type(config, dataset);
  }
  if (config.on_links() || (config.task && config.task->labels == dataset.task->labels))
    dataset.task = config.task;
  if (!config.refit) dataset.classes -= std::exchange(dataset.late_classes, 0);
  if (!config.on_links()) return dataset;
  dataset.classes = config.hidden;
  if (dataset.typed.timing) return dataset;
  for (const Split split : kSplits) {
    const double expected = config.edge_split.at(split) * static_cast<double>(dataset.edges);
    dataset.splits.at(split) =
        std::min(dataset.edges, static_cast<std::uint64_t>(expected + 10 * std::sqrt(expected)));
    if (split != kTrainSplit) dataset.splits.at(split) += dataset.listed_links.at(split - 1);
  }
  dataset.splits[kTrainSplit] = std::max<std::uint64_t>(1, dataset.edges);
  return dataset;
}

/// Whether the trainer on that device keeps a mirror of the queue, in which its samplers leave most
/// of each batch. A sampler must know who will read a batch, so it takes a single trainer. The host
/// reads all of a batch with embeddings, and a sampler with times has no use for it.
inline bool mirrors_queue(const JobConfig& config, const DatasetShape& dataset, Device device) {
  return device.is_gpu() && config.trainers == 1 && config.node_embeddings == 0 &&
         !dataset.typed.timing && std::ranges::count(config.sampler_devices, device) > 0;
}

/// Whether every draw becomes an edge as it is, so that a sampler needs no room for them.
inline bool keeps_every_draw(const JobConfig& config, const DatasetShape& dataset) {
  return sampling_of(config, dataset).keeps_every_draw() && !dataset.task->on_links();
}

inline Split split_of(Phase phase) {
  if (phase == Phase::kValid) return kValidSplit;
  return phase == Phase::kTest ? kTestSplit : kTrainSplit;
}

/// One of the arrays that a job loads.
struct JobArray {
  const ArraySpec* spec;
  std::string name;  ///< Of its segment.
  std::uint64_t bytes;
  std::uint32_t relation = 0;  ///< For one of the graph.
};

/// The arrays of the graph or of the labels that the job loads, in the order to load them.
inline std::vector<JobArray> arrays_for(const JobConfig& config, const DatasetShape& dataset,
                                        ArraySpec::Role role) {
  const Topology topology = dataset.topology();
  std::vector<JobArray> used;
  if (role == ArraySpec::kLabels) {
    const auto add_if = [&](bool needed, const ArraySpec& array) {
      if (needed && !config.on_links())
        used.push_back(
            {&array, Topology::name_of(array.name, topology.target), array.loaded_bytes(dataset)});
    };
    add_if(true, arrays::kLabelTable);
    add_if(true, arrays::kSplitNodes);
    add_if(dataset.has_targets(), arrays::kTargets);
    add_if(topology.timing && topology.timing->examples != Timing::kLatest, arrays::kRowTimes);
    add_if(topology.forecasts(), arrays::kExampleRows);
    return used;
  }
  const Sampling sampling = sampling_of(config);
  for (std::uint32_t r = 0; const Topology::Relation& relation : topology.relations) {
    const DatasetShape sizes{topology.tables[relation.target].rows, relation.edges};
    const auto add_if = [&](bool needed, const ArraySpec& array) {
      if (needed)
        used.push_back(
            {&array, Topology::name_of(array.name, relation.name), array.loaded_bytes(sizes), r});
    };
    add_if(true, arrays::kOffsets);
    add_if(true, arrays::kNeighbors);
    add_if(config.sample_type->weighted && relation.weighted, arrays::kWeights);
    add_if(sampling.needs_norms(), sampling.self_loops ? arrays::kNorms : arrays::kLooplessNorms);
    add_if(relation.edge_table.has_value(), arrays::kEdgeRows);
    add_if(relation.timed, arrays::kEdgeTimes);
    ++r;
  }
  return used;
}

inline std::uint64_t loaded_bytes(const JobConfig& config, const DatasetShape& dataset,
                                  ArraySpec::Role role, const ArraySpec* only = nullptr) {
  std::uint64_t sum = 0;
  for (const JobArray& array : arrays_for(config, dataset, role))
    sum += only == nullptr || array.spec == only ? array.bytes : 0;
  return sum;
}

/// With the false pairs of a batch that is evaluated, or else of one that is trained on. It lacks
/// what depends on the labels.
inline Objective objective_for(const JobConfig& config, const DatasetShape& dataset, bool trains) {
  Objective objective{dataset.task, dataset.classes, config.negatives, config.class_weights};
  objective.link_loss = config.loss;
  objective.temperature = config.temperature;
  if (!trains) return objective;
  const bool shares = config.loss == LinkLoss::kSoftmax;
  objective.negatives = (shares ? 0 : config.negatives) + config.hard_negatives;
  if (shares)
    objective.shared_negatives =
        std::min(config.shared_negatives, dataset.nodes - dataset.typed.link_shift());
  return objective;
}

/// What the job's fanouts and graph allow a batch to hold.
inline BatchBounds natural_bounds(const JobConfig& config, const DatasetShape& dataset) {
  std::uint64_t seeds = std::min(config.batch_size,
                                 config.refit ? dataset.seeds() : std::ranges::max(dataset.splits));
  const Objective training = objective_for(config, dataset, /*trains=*/true);
  const std::uint64_t pairs =
      dataset.task->on_links() ? seeds * (1 + std::max(config.negatives, training.negatives)) : 0;
  const std::uint64_t scored = config.loss == LinkLoss::kSoftmax && config.pair_features
                                   ? std::min(seeds, kScorerLinks) * (1 + kScorerNegatives)
                                   : 0;
  if (pairs > 0 && dataset.typed.timing) {
    // A false pair shares one end with its event.
    seeds = dataset.typed.seeds.size() == 1 ? seeds + pairs : pairs;
  } else if (pairs > 0) {
    seeds =
        std::min(2 * pairs / dataset.typed.seeds.size() + training.shared_negatives, dataset.nodes);
  }
  const std::uint64_t repeated =
      std::min(dataset.repeated_edges, capped_product({seeds, dataset.repeated_degree}));
  Sampling sampling = sampling_of(config, dataset);
  for (Topology::Relation& relation : sampling.topology.relations) {
    if (relation.target == sampling.topology.seeds[0]) relation.edges += repeated;
  }
  BatchBounds bounds = bound_batch(seeds, sampling);
  bounds.pairs = std::max(pairs, scored);
  bounds.shared_negatives = training.shared_negatives;
  bounds.pair_features = model_shape(config, dataset).pair_features;
  return bounds;
}

inline std::uint64_t slot_bytes(const JobConfig& config, const DatasetShape& dataset) {
  return config.slot_bytes.value_or(
      std::min(natural_bounds(config, dataset).bytes(), kMaxBatchBytes));
}

/// Bounds that hold for every batch that fits a slot.
inline BatchBounds batch_bounds(const JobConfig& config, const DatasetShape& dataset) {
  return natural_bounds(config, dataset).within(slot_bytes(config, dataset));
}

/// The most rows that a step's gradient of the embeddings has, over so many batches.
inline std::uint64_t most_row_gradients(const BatchBounds& bounds, std::uint64_t batches) {
  std::uint64_t each = 0;
  for (std::size_t table = 0; table < bounds.topology.tables.size(); ++table)
    each += bounds.lookups_of(table);
  return std::min(bounds.topology.embeddings(),
                  capped_product({each, std::max<std::uint64_t>(1, batches)}));
}

constexpr std::string_view kGpuProducts = "cuBLAS";

/// What multiplies a job's matrices. Checkpoints hold the name, since it decides the rounding.
inline std::string products_name(bool on_gpu) {
  return on_gpu ? std::string(kGpuProducts) : cpu_products_name(bf16_unit());
}

}  // namespace millrace

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/host.h"
#include "base/huge_buffer.h"
#include "engine/dataset/array_set.h"
#include "engine/nn/embedding_file.h"
#include "engine/nn/learner_config.h"
#include "engine/sampling/scorer_graph.h"
#include "engine/sampling/undirected_links.h"
#include "importers/work.h"
#include "plan/prediction_plan.h"
#include "plan/serving_plan.h"
#include "shm/segment.h"

namespace millrace {

/// Writable memory, or in its place a nameless file.
class ScratchBuffer {
 public:
  /// `scratch` is the file's folder, and empty for memory. So many `spare` bytes follow its end.
  ScratchBuffer(std::uint64_t bytes, const Path& scratch, std::uint64_t spare = 0);

  template <class T>
  std::span<T> as() const {
    return (memory_ ? memory_->as<T>() : file_->as<T>()).first(bytes_ / sizeof(T));
  }

 private:
  std::uint64_t bytes_;
  std::unique_ptr<HugeBuffer> memory_;
  std::unique_ptr<Mapping> file_;
};

/// Of one hop to the table's nodes, as that layer has it.
Sampling layer_sampling(const PredictionTask& task, std::size_t layer, std::uint32_t table);

/// A model's first layers over a whole graph, one layer at a time, so that each node's row of each
/// is computed once. A node has the neighbours that evaluation draws for it with the card's fanout,
/// whichever nodes are beside it.
///
/// With times no two examples share a row, so sampled_inference.cpp samples each one as training
/// does.
class Inference {
 public:
  /// Reads nothing yet. Rows that do not fit in memory go to files in `scratch`.
  Inference(const PredictionTask& task, InferenceSite site, std::optional<Gpu> gpu, Path scratch,
            Warn warn)
      : task_(&task),
        site_(std::move(site)),
        gpu_(std::move(gpu)),
        scratch_(std::move(scratch)),
        warn_(std::move(warn)) {}

  /// Makes what is kept of a node's last row. By default that is the row itself.
  struct Reduction {
    std::uint64_t width = 0;
    std::function<void(std::span<const float> row, std::span<float> kept)> reduce;
  };

  /// Computes the rows of the `wanted` nodes, which are of each of the task's tables in turn. None
  /// means all.
  void run(const SafetensorsFile& weights, std::span<const NodeId> wanted,
           const std::optional<Reduction>& reduction, const importers::Work& work);

  /// The same for a model with times, with one for each example. An example of two nodes is a pair,
  /// whose row is its logit.
  void run_at(const SafetensorsFile& weights, std::span<const NodeId> wanted,
              std::span<const Time> times, const std::optional<Reduction>& reduction,
              const importers::Work& work);
  std::span<const float> row_at(std::uint64_t example) const;

  /// For a model of links with times: the rows of the `sources` and of the `targets` at one time,
  /// which `row_of` then has. Those of other nodes are zeros.
  void run_ends_at(const SafetensorsFile& weights, std::span<const NodeId> sources,
                   std::span<const NodeId> targets, Time now, const importers::Work& work);

  /// Keeps the graph, and every node's input to every layer, in memory. Each array has writable
  /// room past its end. With times there are only the first layer's inputs.
  void hold(const SafetensorsFile& weights, const SpareRoom& spare, const importers::Work& work);

  // After that:
  const Graphs& graphs() const { return graphs_; }
  /// By table. Those of the layer after the last are the model's outputs.
  const std::vector<RowTable>& inputs_of(std::size_t layer) const { return held_tables_[layer]; }
  std::span<const Time> dates_of(std::uint32_t table) const { return dates_[table].as<Time>(); }
  const KnownEmbeddings& known_of(std::uint32_t table) const { return known_[table]; }

  // After any of those:
  /// The model's links up to `horizon`, which must be the same in each call.
  const UndirectedLinks& links(Time horizon = kLatestTime);
  /// As Ranker::Model::scorer, with times at `now`. It must not outlive this.
  std::function<std::vector<float>(std::span<const Link>)> scorer(const SafetensorsFile& weights,
                                                                  Time now,
                                                                  const importers::Work& work);
  /// The rows of a table that has all of them.
  std::span<const float> rows_of(std::uint32_t table) const {
    return rows_[table].buffer->as<const float>();
  }
  /// For what is kept beside the last layer.
  ScratchBuffer room(std::uint64_t bytes) const {
    return {bytes, plan_.rows_in_memory ? Path() : scratch_};
  }

  /// What `run` kept for a node.
  std::span<const float> row_of(std::uint32_t table, NodeId node) const;

  std::uint64_t width() const {
    return task_->layers == 0 ? topology().tables[task_->tables[0]].width
                              : task_->shape.outputs(task_->layers - 1);
  }

  /// The source or the target of a row of the edges that the model's head predicts for.
  NodeId end_of(NodeId edge, bool target) const {
    return graphs_[graphs_.size() - (target ? 1 : 2)].neighbors[edge];
  }

 private:
  using Visit = std::function<void(const Batch&)>;
  /// By table. One that is empty has all its nodes.
  using Needed = std::vector<std::vector<bool>>;

  /// A table's inputs, or what a layer gave for it.
  struct Rows {
    RowTable table = {};
    std::shared_ptr<ScratchBuffer> buffer = {};  ///< Null for feat.bin through the page cache.
    Mapping file = {};
    bool pinnable = false;
    std::vector<NodeId> nodes = {};  ///< In order, those that it has. Empty for all.

    std::uint64_t place_of(NodeId node) const {
      return nodes.empty() ? node : std::ranges::lower_bound(nodes, node) - nodes.begin();
    }
  };

  void load_graph(const importers::Work& work);
  void load_inputs(const importers::Work& work);
  void widen_inputs(std::uint32_t table, bool in_memory);
  /// Puts them after the features of each table that has any.
  void add_embeddings(const SafetensorsFile& weights, const importers::Work& work);
  /// Loads all that a task which samples needs.
  std::unique_ptr<Sampler> start_sampling(const SafetensorsFile& weights,
                                          const importers::Work& work);
  /// For a table's rows, and its spare ones.
  std::shared_ptr<ScratchBuffer> rows_buffer(std::uint32_t table, std::uint64_t rows,
                                             std::uint64_t row_bytes, bool in_memory) const;
  /// Notes what `rows_` has now, if all is to be held.
  void hold_rows();
  std::uint64_t most_edges_of(NodeId node, const HopPlan& hop) const;
  /// Shows `visit` the layer's batch for each run of the table's `needed` nodes.
  void for_each_batch(std::size_t layer, std::uint32_t table, const std::vector<bool>& needed,
                      const importers::Work& work, const Visit& visit) const;
  /// For each layer, the nodes whose rows the `wanted` depend on.
  std::vector<Needed> needed_by(std::span<const NodeId> wanted, const importers::Work& work) const;
  LearnerConfig runner_config(const importers::Work& work) const;
  /// With the tables that are `read`.
  LearnerData runner_data(const std::vector<bool>& read) const;
  std::vector<bool> tables_read(std::size_t layer, std::uint32_t table) const;
  Rows run_layer(const SafetensorsFile& weights, std::size_t layer, std::uint32_t table,
                 const std::vector<bool>& needed, const Reduction& reduction,
                 const importers::Work& work) const;

  const JobConfig& config() const { return task_->card.config; }
  const Topology& topology() const { return task_->shape.topology; }

  const PredictionTask* task_;
  InferenceSite site_;
  std::optional<Gpu> gpu_;
  Path scratch_;
  Warn warn_;
  InferencePlan plan_;

  std::vector<ArraySet> arrays_;  ///< By relation.
  Graphs graphs_;
  std::unique_ptr<ScratchBuffer> slot_;
  std::vector<Rows> rows_;  ///< By table.
  Rows examples_;
  std::vector<ScratchBuffer> dates_;
  std::vector<KnownEmbeddings> known_;
  SpareRoom spare_;
  std::vector<std::vector<RowTable>> held_tables_;
  std::vector<std::shared_ptr<ScratchBuffer>> held_buffers_;
  std::optional<UndirectedLinks> links_;
};

}  // namespace millrace

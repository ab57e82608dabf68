#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/host.h"
#include "base/huge_buffer.h"
#include "engine/dataset/array_set.h"
#include "engine/nn/learner_config.h"
#include "importers/work.h"
#include "plan/prediction_plan.h"
#include "shm/segment.h"

namespace millrace {

/// Writable memory, or in its place a nameless file.
class ScratchBuffer {
 public:
  /// `scratch` is the file's folder, and empty for memory.
  ScratchBuffer(std::uint64_t bytes, const Path& scratch);

  template <class T>
  std::span<T> as() const {
    return memory_ ? memory_->as<T>() : file_->as<T>();
  }

 private:
  std::unique_ptr<HugeBuffer> memory_;
  std::unique_ptr<Mapping> file_;
};

/// A model's first layers over a whole graph, one layer at a time, so that each node's row of each
/// is computed once. A node has the neighbours that evaluation draws for it with the card's fanout,
/// whichever nodes are beside it.
class Inference {
 public:
  /// Reads nothing yet. Rows that do not fit in memory go to files in `scratch`.
  Inference(const PredictionTask& task, const Dataset& dataset, InferenceSite site,
            std::optional<Gpu> gpu, Path scratch, Warn warn)
      : task_(&task),
        dataset_(&dataset),
        site_(std::move(site)),
        gpu_(std::move(gpu)),
        scratch_(std::move(scratch)),
        warn_(std::move(warn)) {}

  /// Makes what is kept of a node's last row. By default that is the row itself.
  struct Reduction {
    std::uint64_t width = 0;
    std::function<void(std::span<const float> row, std::span<float> kept)> reduce;
  };

  /// Computes the rows of the `wanted` nodes. None means all.
  void run(const SafetensorsFile& weights, std::span<const NodeId> wanted,
           const std::optional<Reduction>& reduction, const importers::Work& work);

  /// What was kept for one of them.
  std::span<const float> row_of(NodeId node) const;

  std::uint64_t width() const {
    return task_->layers == 0 ? task_->shape.features : task_->shape.outputs(task_->layers - 1);
  }

 private:
  using Visit = std::function<void(const Batch&)>;

  void load(const importers::Work& work);
  /// The first layer's input, in `rows_` unless it is feat.bin through the page cache.
  RowTable load_inputs(const importers::Work& work);
  /// Shows `visit` the layer's block for each run of the `needed` nodes, or of all if that is
  /// empty.
  void for_each_batch(std::size_t layer, const std::vector<bool>& needed,
                      const importers::Work& work, const Visit& visit) const;
  /// For each layer, the nodes whose rows the `wanted` depend on. Each is empty if all are wanted.
  std::vector<std::vector<bool>> needed_by(std::span<const NodeId> wanted,
                                           const importers::Work& work) const;
  LearnerConfig runner_config(const RowTable& table, const importers::Work& work) const;
  std::uint64_t most_edges_of(NodeId node) const;
  std::uint64_t place_of(NodeId node) const;

  const JobConfig& config() const { return task_->card.config; }

  const PredictionTask* task_;
  const Dataset* dataset_;
  InferenceSite site_;
  std::optional<Gpu> gpu_;
  Path scratch_;
  Warn warn_;
  InferencePlan plan_;

  ArraySet arrays_;
  Graph graph_;
  std::unique_ptr<ScratchBuffer> slot_;
  std::unique_ptr<Mapping> features_;
  std::unique_ptr<ScratchBuffer> rows_;
  std::uint64_t kept_width_ = 0;
  std::vector<NodeId> kept_nodes_;  ///< In order, those that the last table has. Empty for all.
};

}  // namespace millrace

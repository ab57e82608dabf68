#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/host.h"
#include "base/huge_buffer.h"
#include "engine/dataset/dataset.h"
#include "engine/nn/learner_config.h"
#include "importers/work.h"
#include "shm/segment.h"
#include "worker/job_config.h"

namespace millrace {

/// Writable memory, or in its place a nameless file.
class Room {
 public:
  /// `scratch` is the file's folder, and empty for memory.
  Room(std::uint64_t bytes, const Path& scratch);

  template <class T>
  std::span<T> as() const {
    return memory_ ? memory_->as<T>() : file_->as<T>();
  }

 private:
  std::unique_ptr<HugeBuffer> memory_;
  std::unique_ptr<Mapping> file_;
};

struct InferenceSite {
  MemoryBudget budget;
  std::uint64_t other_bytes = 0;  ///< What the caller takes of that.
  Path scratch;
  std::optional<Gpu> gpu;
  Warn warn;
};

/// A model's first layers over a whole graph, one layer at a time, so that each node's row of each
/// is computed once. Every neighbour counts. A model of random walks takes its own walks, from one
/// seed.
class Inference {
 public:
  /// Plans the memory, and reads nothing yet. The layers' rows go to scratch files, and the
  /// features stay in theirs, if they do not fit. Throws Error{Kind::kNoRoom} if the rest does not.
  Inference(const JobConfig& config, const ModelShape& shape, std::size_t layers,
            const Dataset& dataset, InferenceSite site);

  /// Returns a table with a row for each node, of which at least the `wanted` are filled. None
  /// means all. It lasts as long as this.
  std::span<const float> run(const SafetensorsFile& weights, std::span<const NodeId> wanted,
                             const importers::Work& work);

  std::uint64_t width() const { return shape_.outputs(layers_ - 1); }

 private:
  using Visit = std::function<void(const Batch&)>;

  void plan();
  void load(const importers::Work& work);
  /// Shows `visit` the layer's block for each run of the `needed` nodes, or of all if that is
  /// empty.
  void for_each_batch(std::size_t layer, const std::vector<bool>& needed,
                      const importers::Work& work, const Visit& visit) const;
  LearnerConfig runner_config(const RowTable& table, const importers::Work& work) const;
  std::uint64_t most_edges_of(NodeId node) const;

  JobConfig config_;
  ModelShape shape_;
  std::size_t layers_;
  const Dataset* dataset_;
  InferenceSite site_;
  BatchBounds bounds_;
  bool rows_in_memory_ = false;
  bool features_in_memory_ = false;

  std::vector<EdgeOffset> offsets_;
  std::unique_ptr<Mapping> neighbors_;
  std::unique_ptr<Room> weight_sums_;
  std::vector<float> norms_;
  Graph graph_;
  std::unique_ptr<Room> slot_;
  std::unique_ptr<Room> rows_;
};

}  // namespace millrace

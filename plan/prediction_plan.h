#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "artifacts/model_card.h"
#include "base/host.h"
#include "engine/dataset/parts.h"
#include "engine/ranking/ranker.h"
#include "plan/constraints.h"
#include "plan/plan_item.h"

namespace millrace {

/// The floats that hold a class and a probability of 64 bits.
constexpr std::uint64_t kValuesPerClass = 3;

// What can be known of a prediction without libtorch, and at once at any size.

/// Reads any letter case. Nothing for an empty name.
std::optional<Output> parse_output(const std::string& name);

/// "csv", "parquet" or "npy", by the name's ending. Refuses any other.
std::string prediction_format(const Path& out);

/// `out`, and for an array the CSV file beside it.
std::vector<Path> prediction_files(const Path& out);

/// Refuses files that cannot be written, or that exist unless they may be overwritten.
void check_prediction_files(const std::vector<Path>& files, bool overwrite);

constexpr std::uint64_t kMostSuggestions = 10'000;
/// A target and its score.
constexpr std::uint64_t kBytesPerSuggestion = 8;

/// What the user has asked of a model.
struct PredictionRequest {
  std::optional<Output> output = {};
  bool pairs = false;
  bool ranked = false;      ///< For --top.
  std::string type = {};    ///< Empty unless it is given.
  bool names_time = false;  ///< By --at or --time-column.
  std::optional<std::uint64_t> top_k = {};
};

/// A model, fitted to the dataset that it is to predict for, which must outlive this.
struct PredictionTask {
  ModelCard card;
  TopologyParts parts = {};
  DatasetShape dataset = {};  ///< As from `shape_for`.
  ModelShape shape = {};
  Output output = Output::kClasses;
  /// The table whose rows are written. For pairs and suggestions, those of the sources and of the
  /// targets.
  std::vector<std::uint32_t> tables = {};
  std::size_t layers = 0;  ///< The first so many are computed.
  std::vector<Topology::Stage> stages = {};
  std::vector<std::string> warnings = {};

  std::uint64_t top_k = 0;  ///< For suggestions.

  /// Whether each example is sampled at a time, in place of one pass over the graph for each layer.
  bool samples() const { return shape.topology.timing && layers > 0; }
  /// Long lists of suggestions are found for fewer sources at a time.
  std::uint64_t sources_at_once() const {
    return std::clamp<std::uint64_t>((1 << 17) / top_k, kQueriesAtOnce, 2 * kSourcesAtOnce);
  }
  /// Whether the examples are rows at their own times.
  bool predicts_events() const {
    const Topology& topology = shape.topology;
    return topology.timing && topology.timing->examples == Timing::kEvents && !topology.links;
  }
  /// Whether a node's outputs are reduced at once to its class and that one's probability.
  bool keeps_only_classes() const {
    return output == Output::kClasses && shape.classes > kValuesPerClass;
  }
};

/// Refuses an output that the model does not give, and a dataset of other features.
PredictionTask fit_model(const SavedCard& saved, const Dataset& dataset,
                         const PredictionRequest& request, int threads);

/// Where a prediction runs.
struct InferenceSite {
  MemoryBudget budget;
  bool on_gpu = false;
  std::uint64_t list_bytes = 0;  ///< What its list of nodes or pairs takes of the budget.
};

struct InferencePlan {
  BatchBounds bounds;
  bool rows_in_memory = false;  ///< If not, each layer's go to a scratch file.
  bool features_in_memory = false;
  std::vector<PlanItem> items;
  std::uint64_t gpu_bytes = 0;  ///< Without a cache.
  std::uint64_t examples = 0;   ///< In a batch, for a task that samples.
};

/// Keeps as much in memory as fits. Throws Error{Kind::kNoRoom} if the rest does not. A batch must
/// hold a node's `most_edges`, which are known only once the graph has been read.
InferencePlan plan_inference(const PredictionTask& task, const InferenceSite& site,
                             std::uint64_t most_edges = 0);

/// Whether a prediction goes on a GPU. Refuses --device cuda where there is none.
bool predicts_on_gpu(DeviceChoice choice, const GpuList& gpus);

/// Those that no job holds and that have `bytes` free, the freest first. Throws
/// Error{Kind::kNoRoom} if there is none.
std::vector<Gpu> gpus_with_room(const GpuList& list, std::uint64_t bytes);

}  // namespace millrace

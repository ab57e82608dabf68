#include "job/evaluation.h"

#include "job/shapes.h"

namespace millrace {
namespace {

// Each batch of an exact evaluation may read the whole graph. These bound the nodes and edges that
// a split's batches read in a layer, and the memory that one batch is planned with.
constexpr std::uint64_t kMostExactReads = 50'000'000;
constexpr std::uint64_t kMostExactBytes = 512 * kMiB;

/// Whether a sample's aggregate is, on average, that of all the neighbours. A maximum and attention
/// change with their number.
bool estimates_all_neighbors(const Sampling& sampling) {
  return sampling.values != EdgeValues::kNone && sampling.method->estimates_all;
}

/// Whether taking all the neighbours loses nothing that the sampler tells the model.
bool can_take_all(const Sampling& sampling) {
  return estimates_all_neighbors(sampling) ||
         (!sampling.method->walks && !sampling.method->weighted);
}

}  // namespace

Fanout default_eval_fanout(const JobConfig& config, const DatasetShape& dataset) {
  const std::uint64_t examples = std::max(dataset.splits[kValidSplit], dataset.splits[kTestSplit]);
  if (config.no_eval || examples == 0 || dataset.typed.timing || !can_take_all(sampling_of(config)))
    return {};
  JobConfig exact = config;
  exact.eval_fanout.assign(config.fanout.size(), kAllNeighbors);
  const BatchBounds bounds = natural_bounds(exact, dataset);
  const Topology topology = dataset.topology();
  const std::uint64_t reads =
      capped_product({ceil_div(examples, config.batch_size), topology.nodes() + topology.edges()});
  // Raw columns have no width until their encoders are fitted.
  ModelShape shape = model_shape(config, dataset);
  shape.features = std::max<std::uint64_t>(1, shape.features);
  for (Topology::Table& table : shape.topology.tables)
    table.width = std::max<std::uint64_t>(1, table.width);
  const std::uint64_t bytes = bounds.bytes() + workspace_bytes(shape, bounds, /*threads=*/1);
  return reads <= kMostExactReads && bytes <= kMostExactBytes ? exact.eval_fanout : Fanout();
}

Fanout prediction_fanout(const JobConfig& config, const Topology& topology) {
  if (!config.eval_fanout.empty()) return config.eval_fanout;
  if (topology.timing) return config.fanout;
  const Sampling sampling = sampling_of(config);
  const bool exact = !config.no_eval ? estimates_all_neighbors(sampling) : can_take_all(sampling);
  return exact ? Fanout(config.fanout.size(), kAllNeighbors) : config.fanout;
}

std::optional<FeatureType> prediction_feature_type(const JobConfig& config, FeatureType stored) {
  if (config.feature_dtype != FeatureType::kInt8) return config.feature_dtype;
  return stored == FeatureType::kF32 ? FeatureType::kF32 : FeatureType::kF16;
}

std::string_view leak_advice(std::string_view metric, double score) {
  const auto is = [&](Metric each) { return metric == kMetricNames.at(each); };
  if (score < 0.999 || std::ranges::none_of(std::array{kAccuracy, kMicroF1, kRocAuc}, is))
    return "";
  return "A score so near to perfect often means that a column gives the answer away. `millrace "
         "evaluate --importance` shows which.";
}

}  // namespace millrace

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

namespace millrace {

enum Metric : std::uint8_t {
  kLoss,
  kAccuracy,
  kMacroF1,
  kMicroF1,
  kRocAuc,
  kPrAuc,
  kRmse,
  kMae,
  kMrr,
  kHitsAt1,
  kHitsAt10,
  kHitsAt50,
  kHitsAt100,
  kRecallAt10,
  kRecallAt20,
  kNdcgAt10,
  kNdcgAt20
};
constexpr std::array<std::string_view, 17> kMetricNames{
    "loss",     "accuracy",  "macro_f1",  "micro_f1", "roc_auc", "pr_auc",
    "rmse",     "mae",       "mrr",       "hits@1",   "hits@10", "hits@50",
    "hits@100", "recall@10", "recall@20", "ndcg@10",  "ndcg@20"};

/// Whether it is of each source's suggestions among all the targets, and not of listed pairs.
constexpr bool judges_suggestions(Metric metric) {
  return metric >= kRecallAt10;
}

/// One that the data leaves undefined is absent, as is ROC AUC where every node is negative.
using Metrics = std::array<std::optional<double>, kMetricNames.size()>;

/// Adds those that are present to a map from names, such as a JSON object.
template <class Map>
Map by_name(const Metrics& metrics, Map map = Map()) {
  for (std::size_t i = 0; i < metrics.size(); ++i) {
    if (const auto value = metrics.at(i)) map[kMetricNames.at(i)] = *value;
  }
  return map;
}

constexpr bool lower_is_better(Metric metric) {
  return metric == kLoss || metric == kRmse || metric == kMae;
}

/// A model's prediction for one label. That is the class, or with two classes the second's logit
/// less the first's; and else the logit or the value.
struct Outcome {
  float prediction = 0;
  float label = 0;  ///< NaN if there is none.
};

/// Computes metrics, and averages each over the columns that have it.
class MetricMeans {
 public:
  /// Accuracy and macro-F1.
  void add_classes(std::uint64_t classes, std::span<const Outcome> outcomes);
  /// ROC AUC, and PR AUC as average precision. Equal scores are one step of both curves. With
  /// `ranks`, also MRR and hits@K of each positive among the negatives, where a tie counts half.
  void add_rankings(std::vector<Outcome> outcomes, bool ranks);
  /// Accuracy, F1 and both AUCs, from outcomes that have so many columns of 0 and 1.
  void add_flags(std::uint64_t columns, std::span<const Outcome> outcomes);
  /// RMSE and MAE, from outcomes that have a column for each of the `units`.
  void add_errors(std::span<const float> units, std::span<const Outcome> outcomes);

  void add(Metric which, double value) {
    sums_.at(which) += value;
    ++counts_.at(which);
  }
  Metrics result() const;

 private:
  std::array<double, kMetricNames.size()> sums_{};
  std::array<double, kMetricNames.size()> counts_{};
};

}  // namespace millrace

#pragma once

#include "engine/tasks/multilabel.h"

namespace millrace {

/// Whether two nodes have an edge, by their embeddings' product. It is evaluated by the logistic
/// loss, whichever LinkLoss trains it.
struct LinkPrediction : Task {
  constexpr LinkPrediction() : Task("link", LabelKind::kLinks, "one score for every pair") {}

  static auto loss(const auto& batch) { return Multilabel::loss(batch); }

  std::vector<Metric> metrics(std::uint64_t /*outputs*/) const override {
    return {kRocAuc,    kPrAuc,      kMrr,        kHitsAt1,  kHitsAt10, kHitsAt50,
            kHitsAt100, kRecallAt10, kRecallAt20, kNdcgAt10, kNdcgAt20, kLoss};
  }

  /// An edge is ranked among all the split's false pairs.
  void evaluate(const Objective& /*objective*/, std::span<const Outcome> outcomes,
                MetricMeans& means) const override {
    means.add_rankings({outcomes.begin(), outcomes.end()}, /*ranks=*/true);
  }

  std::vector<Output> outputs() const override { return {Output::kEmbeddings}; }
};

inline constexpr LinkPrediction kLinkPrediction;

}  // namespace millrace

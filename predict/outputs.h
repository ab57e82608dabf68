#pragma once

#include <span>
#include <string>
#include <vector>

#include "plan/prediction_plan.h"

namespace millrace {

/// Turns the rows of a model's last computed layer, of `width` values, into what the user reads.
class Outputs {
 public:
  Outputs(const PredictionTask& task, Output output, std::uint64_t width)
      : card_(&task.card), output_(output), table_(task.tables[0]), width_(width) {}

  /// Whether a row has its class before those columns.
  bool has_class() const {
    return card_->objective.task->labels == LabelKind::kClass &&
           (output_ == Output::kClasses || output_ == Output::kProbabilities);
  }
  std::vector<std::string> columns() const;

  /// The one that --top goes by.
  std::size_t ranking_column() const;

  /// Whether the values lie so far from 0 that f32 would lose their spread.
  bool need_f64() const;

  /// Fills a node's numbers, and returns its class if it has one. That is the one which evaluation
  /// counted, and so leans to the classes that training weighed up. The probabilities do not.
  std::size_t of_node(std::span<const float> row, std::span<double> values) const;

  static void of_pair(float score, std::span<double> values);

 private:
  std::size_t classify(std::span<const float> logits, std::span<double> values) const;

  const ModelCard* card_;
  Output output_;
  std::uint32_t table_;
  std::uint64_t width_;
};

}  // namespace millrace

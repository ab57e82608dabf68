#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "engine/dataset/labels.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// What a task's loss needs to know besides the batch.
struct Objective {
  Task task = Task::kClassification;
  std::uint64_t outputs = 0;  ///< Of the model.
  /// The pairs that follow each true one, at the end of a batch of links.
  std::uint64_t negatives = 1;
  /// For each class, or of each label's positives. Empty for ones.
  std::vector<float> class_weights = {};
  /// A regression learns each value less its mean, over its deviation.
  std::vector<float> means = {};
  std::vector<float> deviations = {};
  /// Of two classes, the one that ROC AUC and PR AUC look for.
  Label positive = 1;

  /// The values that the model is held to for each seed, or each true pair.
  std::uint64_t targets_each() const {
    if (task == Task::kClassification) return 1;
    return task == Task::kLink ? 1 + negatives : outputs;
  }

  /// The batch's seeds, or its true pairs.
  std::uint64_t examples(const Batch& batch) const {
    return task == Task::kLink ? batch.pairs.size() / 2 / (1 + negatives) : batch.seeds().size();
  }
};

/// About the most that the loss can be for a model that knows nothing.
double chance_loss(const Objective& objective);

/// A job's labels, by node. The task says which of the two it has.
struct Labels {
  std::span<const Label> classes = {};
  std::span<const float> values = {};  ///< A row for each node, with NaN where it has none.
};

/// Sets `targets` to what the loss holds the batch's outputs against.
void write_targets(const Objective& objective, const Labels& labels, const Batch& batch,
                   std::vector<float>& targets);

/// How many of these nodes each class has.
std::vector<std::uint64_t> count_classes(std::span<const Label> labels, std::uint64_t classes,
                                         std::span<const NodeId> nodes);

/// The weights that make the classes of these nodes count alike, or each label's positives count as
/// much as its negatives.
std::vector<float> balanced_weights(const Objective& objective, const Labels& labels,
                                    std::span<const NodeId> nodes);

/// What to add to each logit for probabilities that hold where the classes are as common as in the
/// data, after training with the objective's weights on these `shares` of each. Empty for zeros.
std::vector<float> calibration(const Objective& objective, std::span<const double> shares);

/// Sets a regression's means and deviations to these nodes'.
void standardize(Objective& objective, const Labels& labels, std::span<const NodeId> nodes);

}  // namespace millrace

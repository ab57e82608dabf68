#pragma once

#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "engine/dataset/dataset.h"
#include "engine/tasks/task.h"

namespace millrace {

// Labels and splits from which no meaningful figure can come are refused with Kind::kInvalid.

/// A dataset's labelled nodes, as a job has loaded them.
struct LabelledNodes {
  Labels labels;
  std::span<const NodeId> nodes;  ///< One split after another.
  SplitSizes sizes{};

  std::span<const NodeId> of(Split split) const;
};

void check_splits_are_apart(const Dataset& dataset, const LabelledNodes& labelled);

/// Refuses training nodes that all have one label, or that nearly each have a class of their own.
/// Returns a warning that names any class which only validation or the test has.
std::vector<std::string> check_training_labels(const Dataset& dataset,
                                               const LabelledNodes& labelled);

/// Refuses a feature that equals a target, or has one value for each class.
void check_no_label_among_features(const Dataset& dataset, const LabelledNodes& labelled,
                                   const std::stop_token& stop);

/// A warning if the test has too few nodes of one of two classes.
std::optional<std::string> check_test_size(const Dataset& dataset, const LabelledNodes& labelled);

}  // namespace millrace

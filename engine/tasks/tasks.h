#pragma once

#include <tuple>

#include "engine/tasks/classification.h"
#include "engine/tasks/link_prediction.h"
#include "engine/tasks/multilabel.h"
#include "engine/tasks/regression.h"

namespace millrace {

/// The table of tasks. The first for each kind of label is what a dataset of those is for.
inline constexpr std::tuple kTasks{&kClassification, &kMultilabel, &kRegression, &kLinkPrediction};

inline constexpr auto kTaskTypes = std::apply(
    [](auto... each) { return std::array<const Task*, sizeof...(each)>{each...}; }, kTasks);

/// Null if there is none of this name.
inline const Task* find_task(std::string_view name) {
  const auto* const found = std::ranges::find(kTaskTypes, name, &Task::name);
  return found == kTaskTypes.end() ? nullptr : *found;
}

inline const Task* default_task(LabelKind labels) {
  return *std::ranges::find(kTaskTypes, labels, &Task::labels);
}

}  // namespace millrace

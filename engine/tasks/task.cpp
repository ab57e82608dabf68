#include "engine/tasks/task.h"

#include <algorithm>
#include <cmath>

namespace millrace {
namespace {

struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;  ///< Of the distances from the mean.
};

std::vector<Moments> moments_of(std::span<const float> values, std::uint64_t width,
                                std::span<const NodeId> nodes) {
  std::vector<Moments> columns(width);
  for (const NodeId node : nodes) {
    for (std::uint64_t c = 0; c < width; ++c) {
      const double value = values[node * width + c];
      if (std::isnan(value)) continue;
      Moments& column = columns[c];
      const double before = value - column.mean;
      column.mean += before / ++column.count;
      column.squares += before * (value - column.mean);
    }
  }
  return columns;
}

}  // namespace

std::vector<float> Task::baseline_prediction(const Objective& objective, const Labels& /*all*/,
                                             std::span<const NodeId> /*nodes*/) const {
  return std::vector<float>(objective.targets_each());
}

Metrics compute_metrics(const Objective& objective, std::span<const Outcome> outcomes) {
  MetricMeans means;
  objective.task->evaluate(objective, outcomes, means);
  return means.result();
}

double chance_loss(const Objective& objective) {
  const std::vector<float>& weights = objective.class_weights;
  if (objective.link_loss == LinkLoss::kSoftmax) return 10;  // The logarithm of many negatives.
  const double classes =
      objective.task->labels == LabelKind::kClass ? static_cast<double>(objective.outputs) : 2;
  return std::max(1.0, std::log(classes)) *
         (weights.empty() ? 1 : std::max(1.0F, std::ranges::max(weights)));
}

void write_targets(const Objective& objective, const Labels& labels, std::span<const NodeId> seeds,
                   std::uint64_t examples, std::vector<float>& targets) {
  targets.clear();
  if (objective.task->on_links()) {
    targets.resize(examples, 1);
    targets.resize(examples * objective.targets_each(), 0);
    return;
  }
  for (const NodeId seed : seeds) {
    if (objective.task->labels == LabelKind::kClass) {
      targets.push_back(static_cast<float>(labels.classes[seed]));
      continue;
    }
    for (std::uint64_t c = 0; c < objective.outputs; ++c) {
      const float value = labels.values[seed * objective.outputs + c];
      targets.push_back(
          objective.means.empty() ? value : (value - objective.means[c]) / objective.deviations[c]);
    }
  }
}

std::vector<std::uint64_t> count_classes(std::span<const Label> labels, std::uint64_t classes,
                                         std::span<const NodeId> nodes) {
  std::vector<std::uint64_t> counts(classes);
  for (const NodeId node : nodes) ++counts[labels[node]];
  return counts;
}

std::vector<float> balanced_weights(const Objective& objective, const Labels& labels,
                                    std::span<const NodeId> nodes) {
  std::vector<float> weights;
  if (objective.task->labels == LabelKind::kFlags) {
    for (const Moments& label : moments_of(labels.values, objective.outputs, nodes))
      weights.push_back(label.mean > 0 && label.mean < 1 ? static_cast<float>(1 / label.mean - 1)
                                                         : 1);
    return weights;
  }
  const std::vector<std::uint64_t> counts = count_classes(labels.classes, objective.outputs, nodes);
  const auto present = static_cast<double>(std::ssize(counts) - std::ranges::count(counts, 0));
  for (const std::uint64_t count : counts)
    weights.push_back(count > 0 ? static_cast<float>(static_cast<double>(nodes.size()) /
                                                     (present * static_cast<double>(count)))
                                : 1);
  return weights;
}

std::vector<float> calibration(const Objective& objective, std::span<const double> shares) {
  const std::vector<float>& weights = objective.class_weights;
  std::vector<float> offsets(weights.empty() && shares.empty() ? 0 : objective.outputs);
  for (std::size_t i = 0; i < offsets.size(); ++i) {
    offsets[i] = static_cast<float>(
        -std::log((weights.empty() ? 1 : weights[i]) * (shares.empty() ? 1 : shares[i])));
  }
  return offsets;
}

void standardize(Objective& objective, const Labels& labels, std::span<const NodeId> nodes) {
  for (const Moments& column : moments_of(labels.values, objective.outputs, nodes)) {
    objective.means.push_back(static_cast<float>(column.mean));
    const auto deviation =
        static_cast<float>(std::sqrt(column.squares / std::max(1.0, column.count)));
    objective.deviations.push_back(deviation > 0 ? deviation : 1);
  }
}

}  // namespace millrace

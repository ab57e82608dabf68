#include "job/suitability.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>

#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/weights.h"
#include "job/shapes.h"

namespace millrace {
namespace {

void check_task(const JobConfig& config, const Dataset& dataset, const DatasetShape& shape) {
  if (config.task && config.task != shape.task) {
    fail(Kind::kInvalid,
         "--task is {0}, and the labels of {1} are for {2}. Import it with --task {0}, or leave "
         "the flag out.",
         config.task->name, dataset.folder.native(), shape.task->name);
  }
  if (!shape.task->on_links()) {
    require_training_nodes(dataset);
  } else if (shape.edges == 0 || shape.nodes < 2) {
    fail(Kind::kInvalid, "{} has no edge between two nodes, so there are no links to learn.",
         dataset.folder.native());
  }
}

/// GNNLab's users time graphs that lack these files. One who imports tables has left a flag out.
void check_nothing_is_random(const JobConfig& config, const Dataset& dataset) {
  if (config.revision < 2 || !dataset.manifest.imported || config.timing_only) return;
  if (!dataset.labels() && !config.on_links()) {
    fail(Kind::kInvalid,
         "{} has no labels, so there is nothing to learn. Import it again with --label-column or "
         "--labels, or learn its edges with --task link. --timing-only trains on random labels, to "
         "measure speed.",
         dataset.folder.native());
  }
  if (!dataset.has_features() && !config.degree_input) {
    fail(Kind::kInvalid,
         "{} has no features. Import it again with --features, or add --degree-input to learn from "
         "the nodes' degrees alone. --timing-only trains on random features, to measure speed.",
         dataset.folder.native());
  }
}

void check_class_flags(const JobConfig& config, const DatasetShape& shape) {
  const bool weighs = config.balance_classes || !config.class_weights.empty();
  if (weighs && !shape.task->has_classes())
    fail(Kind::kInvalid,
         "--class-weights and --balance-classes need classes, and the task is {}. Leave them out.",
         shape.task->name);
  if (config.downsample && shape.task->labels != LabelKind::kClass)
    fail(Kind::kInvalid, "--downsample needs one class a node, and the task is {}. Leave it out.",
         shape.task->name);
  if (!config.class_weights.empty() && config.class_weights.size() != shape.classes) {
    fail(Kind::kInvalid,
         "--class-weights has {}, and the dataset has {}. Give one for each, in the order of "
         "manifest.json's class_names.",
         counted(config.class_weights.size(), "number"),
         counted(shape.classes, "class", "classes"));
  }
}

void check_selection(const JobConfig& config, const Dataset& dataset, const DatasetShape& shape) {
  const std::vector<Metric> metrics = shape.task->metrics(shape.classes);
  if (const Metric selected = selected_metric(config, shape);
      std::ranges::count(metrics, selected) == 0) {
    std::vector<std::string_view> names(metrics.size());
    std::ranges::transform(metrics, names.begin(),
                           [](Metric each) { return kMetricNames.at(each); });
    fail(Kind::kInvalid, "--select-metric is {}, and this task has {}.", kMetricNames.at(selected),
         fmt::join(names, ", "));
  }
  const bool validates = !config.no_eval && shape.splits[kValidSplit] > 0 &&
                         (dataset.labels() || shape.task->on_links());
  if (!validates && (config.patience > 0U || config.select_metric))
    fail(Kind::kInvalid, "--patience and --select-metric need validation, and this job has {}.",
         !config.no_eval ? "no validation split" : "--no-eval");
}

}  // namespace

std::optional<Label> given_positive(const JobConfig& config, const Dataset& dataset) {
  if (!config.positive) return std::nullopt;
  const DatasetShape shape = shape_for(config, dataset.shape);
  if (shape.task->labels != LabelKind::kClass || shape.classes != 2)
    fail(Kind::kInvalid, "--positive needs two classes, and this job has {}. Leave it out.",
         shape.task->labels == LabelKind::kClass ? commas(shape.classes)
                                                 : fmt::format("the task {}", shape.task->name));
  const std::vector<std::string> names = class_names_of(dataset);
  for (const bool exactly : {true, false}) {
    for (const Label label : {0, 1}) {
      if (exactly ? names[label] == *config.positive
                  : boost::iequals(names[label], *config.positive))
        return label;
    }
  }
  fail(Kind::kInvalid, "--positive is {}, and the classes are {} and {}.",
       excerpt(*config.positive), excerpt(names[0]), excerpt(names[1]));
}

std::vector<std::string> check_suitability(const JobConfig& config, const Dataset& dataset) {
  const DatasetShape shape = shape_for(config, dataset.shape);
  check_nothing_is_random(config, dataset);
  check_task(config, dataset, shape);
  check_class_flags(config, shape);
  given_positive(config, dataset);
  check_selection(config, dataset, shape);
  if (config.sample_type->weighted) require_weights(dataset);

  std::vector<std::string> warnings = dataset.warnings;
  if (shape.task->on_links()) {
    std::erase(warnings, dataset.label_warning);
    if (config.batch_size > shape.edges / 4) {
      warnings.push_back(
          fmt::format("a batch hides the edges that it learns, which here are much of the graph. "
                      "Lower --batch-size to {} or less.",
                      commas(ceil_div(shape.edges, 10))));
    }
  }
  if (config.degree_input) std::erase(warnings, dataset.feature_warning);
  if (config.revision >= 2 && dataset.manifest.imported && !dataset.weights().empty() &&
      !config.sample_type->weighted && !has_drawable_weights(dataset))
    warnings.emplace_back(
        "the edges' weights are not used, since some are negative. To use them, import weights of "
        "at least 0.");
  return warnings;
}

}  // namespace millrace

#include "job/checks.h"

#include <fmt/ranges.h>
#include <boost/algorithm/string/predicate.hpp>

#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/weights.h"
#include "job/links.h"
#include "job/shapes.h"
#include "job/subject.h"
#include "job/timing.h"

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
  if (!dataset.has_labels() && !config.on_links()) {
    fail(Kind::kInvalid,
         "{} has no labels, so there is nothing to learn. Import it again with --label-column or "
         "--labels, or learn its edges with --task link. --timing-only trains on random labels, to "
         "measure speed.",
         dataset.folder.native());
  }
  if (!dataset.has_features() && !config.degree_input) {
    fail(Kind::kInvalid,
         "{} has no features. Import it again with --features, add --node-embeddings 64 to learn "
         "some for each node, or add --degree-input to learn from the nodes' degrees alone. "
         "--timing-only trains on random features, to measure speed.",
         dataset.folder.native());
  }
}

/// Returns whether any relation has weights that cannot be drawn by.
bool check_weights(const JobConfig& config, const Dataset& dataset) {
  bool any = false;
  bool negative = false;
  for (std::size_t r = 0; r < dataset.schema().relations.size(); ++r) {
    const Dataset& relation = dataset.relation(r);
    if (relation.weights().empty()) continue;
    any = true;
    if (config.sample_type->weighted) require_weights(relation);
    negative = negative || (relation.manifest.imported && !has_drawable_weights(relation));
  }
  if (config.sample_type->weighted && !any) require_weights(dataset);
  return negative;
}

void check_relation_fanouts(const JobConfig& config, const Topology& topology) {
  for (const Topology::Relation& relation : topology.relations) {
    if (relation.fanout.size() > 1 && relation.fanout.size() != config.fanout.size())
      fail(Kind::kInvalid,
           "--relation-fanout has {} numbers for {}, and the model has {}. Give one number, or one "
           "for each layer.",
           relation.fanout.size(), excerpt(relation.name), counted(config.fanout.size(), "layer"));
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
  if (judges_suggestions(selected_metric(config, shape)) && !config.no_eval &&
      !ranks_links(config, shape))
    fail(Kind::kInvalid,
         "--select-metric {} ranks all the targets, which takes up to {} edges, and {} nodes times "
         "--hidden. Choose roc_auc.",
         kMetricNames.at(selected_metric(config, shape)), commas(kMostRankedEdges),
         commas(kMostRankedValues));
  const bool validates = !config.no_eval && shape.splits[kValidSplit] > 0 &&
                         (dataset.has_labels() || shape.task->on_links());
  if (!validates && (config.patience > 0U || config.select_metric))
    fail(Kind::kInvalid, "--patience and --select-metric need validation, and this job has {}.",
         !config.no_eval ? "no validation split" : "--no-eval");
}

void check_embeddings(const JobConfig& config, const DatasetShape& shape) {
  const Topology topology = model_shape(config, shape).topology;
  if (topology.embeddings() > kMaxNodes)
    fail(Kind::kInvalid, "{} would have embeddings, and the limit is {}. Add --embed featureless.",
         counted(topology.embeddings(), "node"), commas(kMaxNodes));
  if (scores_apart(config) && topology.seeds.size() > 1)
    fail(Kind::kInvalid,
         "with --loss softmax, --pair-features counts common neighbours, and nodes of two types "
         "have none. Leave it out.");
  if (!config.model->only_embeddings) return;
  if (config.node_embeddings != config.hidden || config.embed != Embedded::kAll)
    fail(Kind::kInvalid,
         "{}'s rows are as wide as its embeddings, which all node types have. Give either --hidden "
         "or --node-embeddings, and no --embed.",
         config.model->title);
  if (config.layer_norm || config.residual || config.input_dropout > 0)
    fail(Kind::kInvalid,
         "{} only sums embeddings. Leave out --layer-norm, --residual and --input-dropout.",
         config.model->title);
}

void check_fanout(std::string_view flag, const Fanout& numbers) {
  if (numbers.size() > kMaxLayers)
    fail(Kind::kInvalid, "{} has {} numbers, one for each layer, and the limit is {}.", flag,
         numbers.size(), kMaxLayers);
  for (const std::int32_t fanout : numbers) {
    if (fanout != kAllNeighbors && (fanout < 1 || fanout > kMaxFanout))
      fail(Kind::kInvalid, "{} has {}. Each number must be from 1 to {}, or -1 for all neighbours.",
           flag, fanout, commas(kMaxFanout));
  }
}

void check_architecture(const JobConfig& config) {
  if (config.layers && std::cmp_not_equal(*config.layers, config.fanout.size()))
    fail(Kind::kInvalid,
         "--layers is {}, and the fanout has {}, one for each layer. Leave --layers out.",
         *config.layers, counted(config.fanout.size(), "number"));
  if (!config.eval_fanout.empty() && config.eval_fanout.size() != config.fanout.size())
    fail(Kind::kInvalid,
         "--eval-fanout has {} numbers, and --fanout {}. Give as many, or one for all layers.",
         config.eval_fanout.size(), config.fanout.size());
  if (const std::int64_t visits = std::int64_t{config.num_random_walk} * config.random_walk_length;
      visits > kMostVisits)
    fail(Kind::kInvalid,
         "--num-random-walk times --random-walk-length is {}, and must be from 1 to {}.", visits,
         commas(kMostVisits));
  if (const EdgeValues values = sampling_of(config).values;
      config.sample_type->walks && (values == EdgeValues::kSum || values == EdgeValues::kGcn))
    fail(Kind::kInvalid,
         "{} estimates a sum over a node's edges, which random walks leave. Choose another "
         "--sample-type.",
         config.model->has_aggregation ? "--aggregation sum" : config.model->title);
  if (config.hidden % config.heads != 0)
    fail(Kind::kInvalid, "--hidden is {}, and must be a multiple of --heads, which is {}.",
         config.hidden, config.heads);
}

void check_task_options(const JobConfig& config) {
  const auto [train, valid, test] = config.edge_split;
  if (const bool fair =
          train > 0 && valid >= 0 && test >= 0 && std::abs(train + valid + test - 1) < 1e-6;
      !fair) {
    fail(Kind::kInvalid,
         "--edge-split is {}. Give the shares of training, validation and test edges: the first "
         "above 0, and together 1.",
         fmt::join(config.edge_split, ","));
  }
  if (config.refit && config.downsample)
    fail(Kind::kInvalid,
         "--refit trains on every example, and --downsample on some. Use --balance-classes in its "
         "place.");
  if (config.balance_classes && !config.class_weights.empty())
    fail(
        Kind::kInvalid,
        "--balance-classes chooses the weights that --class-weights gives. Leave one of them out.");
}

void check_recovery(const JobConfig& config) {
  if (config.min_hosts < 1 || config.min_hosts > config.hosts)
    fail(Kind::kInvalid, "--min-hosts is {}, and must be from 1 to --hosts, which is {}.",
         config.min_hosts, config.hosts);
  if (config.keep_checkpoints == 0 && (config.checkpoint_steps || config.checkpoint_seconds))
    fail(Kind::kInvalid,
         "--keep-checkpoints 0 turns checkpoints off, and another flag says when to make them. "
         "Leave one of them out.");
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
  const Dataset& subject = subject_of(config, dataset);
  const DatasetShape shape = shape_for(config, stored_shape(config, dataset));
  if (dataset.typed()) {
    check_relation_fanouts(config, shape.typed);
  } else {
    check_nothing_is_random(config, dataset);
  }
  check_timed_options(config, shape.typed);
  check_embeddings(config, shape);
  check_task(config, subject, shape);
  check_class_flags(config, shape);
  given_positive(config, subject);
  check_selection(config, subject, shape);
  const bool negative_weights = check_weights(config, dataset);

  std::vector<std::string> warnings = dataset.warnings;
  if (shape.task->on_links()) {
    std::erase(warnings, dataset.label_warning);
    if (config.batch_size > shape.edges / 4 && !shape.typed.timing) {
      warnings.push_back(
          fmt::format("a batch hides the edges that it learns, which here are much of the graph. "
                      "Lower --batch-size to {} or less.",
                      commas(ceil_div(shape.edges, 10))));
    }
  }
  if (config.degree_input || (config.timing_only && dataset.manifest.imported))
    std::erase(warnings, dataset.feature_warning);
  const auto describes_nodes = [](const Dataset& table) {
    return table.has_features() && table.relations.empty();
  };
  if (config.model->only_embeddings &&
      (dataset.has_features() || std::ranges::any_of(dataset.tables, describes_nodes)))
    warnings.push_back(
        fmt::format("{} reads no features. --model sage with --node-embeddings reads both.",
                    config.model->title));
  if (config.revision >= 2 && negative_weights && !shape.typed.timing &&
      (dataset.typed() || !config.sample_type->weighted))
    warnings.emplace_back(
        "the edges' weights are not used, since some are negative. To use them, import weights of "
        "at least 0.");
  return warnings;
}

void check_together(const JobConfig& config, bool architecture_known) {
  check_fanout("--fanout", config.fanout);
  check_fanout("--eval-fanout", config.eval_fanout);
  if (architecture_known) check_architecture(config);
  check_task_options(config);
  check_recovery(config);
}

}  // namespace millrace

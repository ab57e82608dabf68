#pragma once

#include "engine/graph/graph.h"
#include "engine/tasks/metrics.h"

namespace millrace {

/// A class number, or kUnlabelled.
using Label = std::int32_t;
constexpr Label kUnlabelled = -1;

/// What a task's examples are, and how they are labelled.
enum class LabelKind : std::uint8_t {
  kClass,   ///< Nodes, each with a class in label.bin.
  kFlags,   ///< Nodes, each with a row of 0s and 1s in targets.bin.
  kValues,  ///< Nodes, each with a row of numbers in targets.bin. They are learnt standardised.
  kLinks,   ///< Pairs of nodes. Each edge is a 1, and is followed by random pairs that are 0.
};

/// What a model of links is trained by. docs/recommending.md has the formulas.
enum class LinkLoss : std::uint8_t {
  kLogistic,
  kBpr,
  /// Of cosines, against targets that a batch shares. Any scorer of pairs learns apart from it.
  kSoftmax,
};
constexpr std::array<std::string_view, 3> kLinkLossNames{"logistic", "bpr", "softmax"};

/// What `predict` can write.
enum class Output : std::uint8_t {
  kClasses,
  kProbabilities,
  kValues,
  kScores,
  kEmbeddings,
  kRaw,
  kInputs,
  kSuggestions
};
constexpr std::array<std::string_view, 8> kOutputNames{
    "classes", "probabilities", "values", "scores", "embeddings", "raw", "inputs", "suggestions"};

constexpr std::string_view name_of(Output output) {
  return kOutputNames.at(static_cast<std::size_t>(output));
}

/// A job's labels, by node. The task says which of the two it has.
struct Labels {
  std::span<const Label> classes = {};
  std::span<const float> values = {};  ///< A row for each node, with NaN where it has none.
};

struct Objective;

/// What is learnt. Each task has a file in this folder, and a line in tasks.h.
///
/// Its class also has `static auto loss(const auto& batch)`, which adds up the batch's loss and
/// returns its gradient by `batch.outputs`. That is a template, so that only engine/nn/loss.cpp,
/// which says what a batch offers, needs libtorch.
class Task {
 public:
  std::string_view name;
  LabelKind labels;
  std::string_view baseline;  ///< What the baseline predicts, in words.

  bool on_links() const { return labels == LabelKind::kLinks; }
  bool has_classes() const { return labels == LabelKind::kClass || labels == LabelKind::kFlags; }
  bool has_targets() const { return labels == LabelKind::kFlags || labels == LabelKind::kValues; }

  /// Those that it reports. The first selects the best epoch, unless a job names another.
  virtual std::vector<Metric> metrics(std::uint64_t outputs) const = 0;
  /// Computes all but the loss, from `Objective::targets_each` outcomes for each example.
  virtual void evaluate(const Objective& objective, std::span<const Outcome> outcomes,
                        MetricMeans& means) const = 0;
  /// The baseline's prediction for each of an example's targets, given the training nodes.
  virtual std::vector<float> baseline_prediction(const Objective& objective, const Labels& all,
                                                 std::span<const NodeId> nodes) const;
  /// What `predict` offers for nodes, the default first.
  virtual std::vector<Output> outputs() const = 0;

 protected:
  constexpr Task(std::string_view its_name, LabelKind its_labels, std::string_view its_baseline)
      : name(its_name), labels(its_labels), baseline(its_baseline) {}
  ~Task() = default;
};

/// What a task's loss needs to know besides the batch.
struct Objective {
  const Task* task = nullptr;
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
  LinkLoss link_loss = LinkLoss::kLogistic;
  /// For training by the softmax: the targets that follow a batch's pairs.
  std::uint64_t shared_negatives = 0;
  double temperature = 1;

  /// The values that the model is held to for each seed, or each true pair.
  std::uint64_t targets_each() const {
    if (task->labels == LabelKind::kClass) return 1;
    return task->on_links() ? 1 + negatives : outputs;
  }
};

/// About the most that the loss can be for a model that knows nothing.
double chance_loss(const Objective& objective);

/// Sets `targets` to what the loss holds a batch's outputs against. `examples` counts its seeds, or
/// its true pairs.
void write_targets(const Objective& objective, const Labels& labels, std::span<const NodeId> seeds,
                   std::uint64_t examples, std::vector<float>& targets);

Metrics compute_metrics(const Objective& objective, std::span<const Outcome> outcomes);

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

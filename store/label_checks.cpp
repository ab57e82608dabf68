#include "store/label_checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "engine/features/raw_rows.h"
#include "engine/random.h"

namespace millrace {
namespace {

/// A feature whose value has followed from one label in the rows so far.
struct LeakCandidate {
  std::uint64_t place = 0;
  std::uint64_t target = 0;
  bool reads_missing = false;  ///< As one more value. Otherwise such a row is passed over.
  std::map<double, std::uint64_t> counts = {};  ///< By label.
  std::map<double, double> values = {};         ///< By class.

  /// Returns whether it still does. A class may have any one value, and a target only its own.
  bool observe(double value, double label, bool by_class) {
    if (std::isnan(value) && reads_missing) value = INFINITY;
    if (std::isnan(value) || std::isnan(label)) return true;
    ++counts[label];
    return value == (by_class ? values.try_emplace(label, value).first->second : label);
  }

  /// In a few rows, or with all but one or two of one value, chance would explain it.
  bool is_proven() const {
    std::map<double, std::uint64_t> by_value;
    std::uint64_t rows = 0;
    std::uint64_t commonest = 0;
    for (const auto& [label, count] : counts) {
      rows += count;
      commonest = std::max(commonest, by_value[values.empty() ? label : values.at(label)] += count);
    }
    return rows >= 20 && rows - commonest >= 3;
  }
};

/// The places of suspects that together tell every class from every other, as one-hot columns do.
/// Empty if there are none such.
std::vector<std::uint64_t> telling_places(std::span<const LeakCandidate> suspects,
                                          const std::set<double>& classes) {
  std::map<double, std::vector<double>> signatures;
  std::vector<std::uint64_t> places;
  std::size_t groups = 1;
  for (const LeakCandidate& suspect : suspects) {
    if (suspect.values.size() < classes.size()) continue;
    std::set<std::vector<double>> distinct;
    for (const auto& [label, value] : suspect.values) {
      signatures[label].push_back(value);
      distinct.insert(signatures[label]);
    }
    if (std::exchange(groups, distinct.size()) < distinct.size()) places.push_back(suspect.place);
    if (groups == classes.size()) return places;
  }
  return {};
}

/// Each feature that an example reads of its own row, with each of so many targets.
std::vector<LeakCandidate> first_suspects(const Dataset& dataset, const Encoding& stored,
                                          std::uint64_t targets) {
  constexpr std::uint64_t kMostSuspects = 1 << 16;
  const bool by_class = !dataset.shape.has_targets();
  std::vector<LeakCandidate> suspects;
  for (std::uint64_t i = 0; i < std::min(stored.values() * targets, kMostSuspects); ++i) {
    if (std::ranges::count(dataset.manifest.hidden_columns,
                           column_at(stored.columns, i / targets).name) > 0)
      continue;
    suspects.push_back({i / targets, i % targets});
    if (by_class && dataset.manifest.raw) suspects.push_back({.place = i, .reads_missing = true});
  }
  return suspects;
}

bool has_spread(const Dataset& dataset, const LabelledNodes& labelled) {
  const std::uint64_t width = dataset.shape.classes;
  std::vector<float> first(width, NAN);
  for (const NodeId node : labelled.of(kTrainSplit)) {
    for (std::uint64_t i = 0; i < width; ++i) {
      const float value = labelled.labels.values[node * width + i];
      if (std::isnan(first[i])) first[i] = value;
      if (!std::isnan(value) && value != first[i]) return true;
    }
  }
  return false;
}

}  // namespace

std::span<const NodeId> LabelledNodes::of(Split split) const {
  return nodes.subspan(std::reduce(sizes.begin(), sizes.begin() + split), sizes.at(split));
}

void check_splits_are_apart(const Dataset& dataset, const LabelledNodes& labelled) {
  for (const Split earlier : {kTrainSplit, kValidSplit}) {
    std::vector<bool> taken(dataset.shape.nodes);
    for (const NodeId node : labelled.of(earlier)) taken[node] = true;
    for (const Split later : std::span(kSplits).subspan(earlier + 1)) {
      const auto shared =
          std::ranges::count_if(labelled.of(later), [&](NodeId node) { return taken[node]; });
      if (shared == 0) continue;
      fail(Kind::kInvalid,
           "the splits of {} overlap: {} shares {} with {}, so its figures would read too high. "
           "Put each node in one split.",
           dataset.folder.native(), kSplitFiles.at(later), counted(shared, "node"),
           kSplitFiles.at(earlier));
    }
  }
}

std::vector<std::string> check_training_labels(const Dataset& dataset,
                                               const LabelledNodes& labelled) {
  const std::string& folder = dataset.title();
  if (dataset.shape.has_targets()) {
    if (has_spread(dataset, labelled)) return {};
    fail(Kind::kInvalid,
         "every training node of {} has the same label, so there is nothing to learn. Check "
         "import's --label-column and the splits.",
         folder);
  }
  const std::span training = labelled.of(kTrainSplit);
  const std::uint64_t classes = dataset.shape.classes;
  const std::vector counts = count_classes(labelled.labels.classes, classes, training);
  const std::vector all = count_classes(labelled.labels.classes, classes, labelled.nodes);
  const std::vector names = class_names_of(dataset);
  if (std::ranges::max(counts) == training.size()) {
    fail(Kind::kInvalid,
         "every training node of {} is of one class, {}, so there is nothing to learn. Label "
         "nodes of another class too, or check import's --label-column and the splits.",
         folder, excerpt(names[labelled.labels.classes[training[0]]]));
  }
  if (const std::uint64_t alone = std::ranges::count(all, 1);
      alone >= 10 && 10 * alone >= 8 * labelled.nodes.size()) {
    fail(Kind::kInvalid,
         "{} of the {} of {} have a class to themselves, so the labels are ids or values. Import "
         "it with another --label-column, or with --task regression.",
         commas(alone), counted(labelled.nodes.size(), "labelled node"), folder);
  }
  constexpr std::size_t kMostNamed = 5;
  std::vector<std::string> absent;
  std::uint64_t count = 0;
  for (std::uint64_t i = 0; i < classes; ++i) {
    if (counts[i] == 0 && all[i] > 0 && ++count <= kMostNamed) absent.push_back(excerpt(names[i]));
  }
  if (count == 0) return {};
  return {fmt::format(
      "no training node is of the {} {}{}, so the model can never predict {}. Move some of {} "
      "nodes into training.",
      count == 1 ? "class" : "classes", fmt::join(absent, ", "),
      count > kMostNamed ? fmt::format(" and {} more", commas(count - kMostNamed)) : "",
      count == 1 ? "it" : "them", count == 1 ? "its" : "their")};
}

void check_no_label_among_features(const Dataset& dataset, const LabelledNodes& labelled,
                                   const std::stop_token& stop) {
  // Nearly every suspect is cleared within a few rows. These bound the work for those that are not.
  constexpr std::uint64_t kMostRows = 100'000;
  constexpr std::uint64_t kMostObservations = 20'000'000;
  Encoding stored = copy_of(columns_of(dataset), 0);
  stored.fill = dataset.manifest.fill;
  const bool by_class = !dataset.shape.has_targets();
  const std::uint64_t targets = by_class ? 1 : dataset.shape.classes;
  std::vector<LeakCandidate> suspects = first_suspects(dataset, stored, targets);

  const RawRows rows(stored, dataset, "the job");
  const std::vector<double>& offsets = dataset.manifest.target_offsets;
  const std::uint64_t total = labelled.nodes.size();
  const Permutation order(total, Random(0, Purpose::kLabels));
  std::vector<double> row(stored.values());
  std::set<double> classes;
  std::uint64_t observations = 0;
  for (std::uint64_t i = 0; i < std::min(total, kMostRows); ++i) {
    observations += suspects.size();
    if (suspects.empty() || observations > kMostObservations) break;
    check_stop(stop);
    const NodeId node = labelled.nodes[order[i]];
    rows.read(node, row);
    if (by_class) classes.insert(labelled.labels.classes[node]);
    std::erase_if(suspects, [&](LeakCandidate& suspect) {
      double value = row[suspect.place];
      if (by_class) return !suspect.observe(value, labelled.labels.classes[node], by_class);
      if (!offsets.empty()) value -= offsets[suspect.target];
      return std::abs(value) > std::numeric_limits<float>::max() ||
             !suspect.observe(static_cast<float>(value),
                              labelled.labels.values[node * targets + suspect.target], by_class);
    });
  }
  std::erase_if(suspects, std::not_fn(&LeakCandidate::is_proven));
  if (suspects.empty()) return;
  std::vector<std::string> names;
  for (const std::uint64_t place :
       by_class ? telling_places(suspects, classes) : std::vector{suspects[0].place})
    names.push_back(describe_value(stored.columns, place));
  if (names.empty()) return;
  if (names.size() > 5) {
    names.resize(5);
    names.emplace_back("others");
  }
  fail(Kind::kInvalid,
       "the feature {} of {} is a copy of the label, so a model would only read the answer from "
       "it. Import it again without {}: --drop-columns leaves one out.",
       fmt::join(names, " with "), dataset.title(),
       names.size() == 1 ? "that column" : "such columns");
}

std::optional<std::string> check_test_size(const Dataset& dataset, const LabelledNodes& labelled) {
  const std::span test = labelled.of(kTestSplit);
  if (dataset.shape.has_targets() || dataset.shape.classes != 2 || test.empty()) return {};
  const std::vector counts = count_classes(labelled.labels.classes, 2, test);
  const std::size_t rarer = counts[0] < counts[1] ? 0 : 1;
  if (counts[rarer] >= 10) return {};
  return fmt::format(
      "the test has only {} of the class {}, so its metrics are largely luck. Label more nodes, "
      "or compare several of import's --seed.",
      counted(counts[rarer], "node"), excerpt(class_names_of(dataset)[rarer]));
}

}  // namespace millrace

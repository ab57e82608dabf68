#include "engine/task/label_checks.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "base/error.h"
#include "base/text.h"
#include "engine/features/raw_rows.h"
#include "engine/random.h"

namespace millrace {
namespace {

/// Whether one feature has been a copy of one label in the rows so far.
class Suspect {
 public:
  Suspect(std::uint64_t place, std::uint64_t target) : place_(place), target_(target) {}

  std::uint64_t place() const { return place_; }
  std::uint64_t target() const { return target_; }

  /// Returns whether it still is.
  bool observe(double value, double label, bool by_class) {
    if (std::isnan(value) || std::isnan(label)) return true;
    ++counts_[label];
    if (!by_class) return value == label;
    return label_of_.try_emplace(value, label).first->second == label &&
           label_of_.size() == counts_.size();
  }

  /// In a few rows, or with all but one or two of one label, chance would explain it.
  bool is_proven() const {
    std::uint64_t rows = 0;
    std::uint64_t commonest = 0;
    for (const auto& [label, count] : counts_) {
      rows += count;
      commonest = std::max(commonest, count);
    }
    return rows >= 20 && rows - commonest >= 3;
  }

 private:
  std::uint64_t place_;
  std::uint64_t target_;
  std::map<double, std::uint64_t> counts_;
  std::map<double, double> label_of_;
};

bool has_spread(const Dataset& dataset, const LabelledNodes& labelled) {
  const std::uint64_t width = dataset.shape.classes;
  std::vector<float> first(width, NAN);
  for (const NodeId node : labelled.of(kTrainSplit)) {
    for (std::uint64_t i = 0; i < width; ++i) {
      const float value = labelled.truth.values[node * width + i];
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

std::vector<std::string> class_names_of(const Dataset& dataset) {
  std::vector<std::string> names;
  for (const nlohmann::json& name : nlohmann::json::parse(dataset.terms.class_names))
    names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  while (names.size() < dataset.shape.classes) names.push_back(fmt::to_string(names.size()));
  return names;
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
  const std::string& folder = dataset.folder.native();
  if (dataset.shape.has_targets()) {
    if (has_spread(dataset, labelled)) return {};
    fail(Kind::kInvalid,
         "every training node of {} has the same label, so there is nothing to learn. Check "
         "import's --label-column and the splits.",
         folder);
  }
  const std::span training = labelled.of(kTrainSplit);
  const std::uint64_t classes = dataset.shape.classes;
  const std::vector counts = count_classes(labelled.truth.classes, classes, training);
  const std::vector all = count_classes(labelled.truth.classes, classes, labelled.nodes);
  const std::vector names = class_names_of(dataset);
  if (std::ranges::max(counts) == training.size()) {
    fail(Kind::kInvalid,
         "every training node of {} is of one class, {}, so there is nothing to learn. Label "
         "nodes of another class too, or check import's --label-column and the splits.",
         folder, excerpt(names[labelled.truth.classes[training[0]]]));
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
  constexpr std::uint64_t kMostSuspects = 1 << 16;
  constexpr std::uint64_t kMostRows = 100'000;
  Encoding stored = copy_of(columns_of(dataset), 0);
  stored.fill = dataset.terms.fill;
  const bool by_class = !dataset.shape.has_targets();
  const std::uint64_t targets = by_class ? 1 : dataset.shape.classes;
  std::vector<Suspect> suspects;
  for (std::uint64_t i = 0; i < std::min(stored.values() * targets, kMostSuspects); ++i)
    suspects.emplace_back(i / targets, i % targets);

  const RawRows rows(stored, dataset, "the job");
  const std::vector<double>& offsets = dataset.terms.target_offsets;
  const std::uint64_t total = labelled.nodes.size();
  const Permutation order(total, Random(0, Purpose::kLabels));
  std::vector<double> row(stored.values());
  for (std::uint64_t i = 0; i < std::min(total, kMostRows) && !suspects.empty(); ++i) {
    check_stop(stop);
    const NodeId node = labelled.nodes[order[i]];
    rows.read(node, row);
    std::erase_if(suspects, [&](Suspect& suspect) {
      double value = row[suspect.place()];
      if (by_class) return !suspect.observe(value, labelled.truth.classes[node], by_class);
      if (!offsets.empty()) value -= offsets[suspect.target()];
      return std::abs(value) > std::numeric_limits<float>::max() ||
             !suspect.observe(static_cast<float>(value),
                              labelled.truth.values[node * targets + suspect.target()], by_class);
    });
  }
  for (const Suspect& suspect : suspects) {
    if (!suspect.is_proven()) continue;
    fail(Kind::kInvalid,
         "the feature {} of {} is a copy of the label, so a model would only read the answer from "
         "it. Import it again without that column: --drop-columns leaves one out.",
         describe_value(stored.columns, suspect.place()), dataset.folder.native());
  }
}

}  // namespace millrace

#include "importers/writers/splits.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "importers/writers/appender.h"

namespace millrace::importers {
namespace {

/// Each node's Split, or kNoSplit.
using Sides = std::vector<std::uint8_t>;

constexpr Shares kUsualShares{0.6, 0.2, 0.2};
constexpr std::array<std::string_view, 3> kSplitWords{"training", "validation", "test"};

bool has_label(std::span<const Label> labels, std::uint64_t node) {
  return labels.empty() || labels[node] != kUnlabelled;
}

Sides draw(const NodeIds& ids, std::span<const Label> labels, const ImportOptions& options,
           const EdgeRows* edges, Report& report) {
  const Shares shares = options.split.value_or(kUsualShares);
  report.note("split", "{} of the {}{}, drawn with --seed {}{}", fmt::join(shares, ","),
              labels.empty() ? "" : "labelled ", edges ? "edges, by their ends" : "nodes",
              options.seed, options.split ? "" : " (--split sets the shares)");
  return edges ? draw_edge_splits(*edges, labels, shares, options.seed)
               : draw_splits(ids, labels, shares, options.seed);
}

std::string id_of(const NodeIds& ids, NodeId node) {
  std::string text;
  ids.for_each([&, next = std::uint64_t{0}](Integer id, std::string_view name) mutable {
    if (next++ == node) text = ids.type() == IdType::kInteger ? fmt::to_string(id) : name;
  });
  return text;
}

Sides follow_rules(const Parts& parts, const Numbering& numbering, std::span<const Label> labels,
                   Report& report) {
  Sides sides(numbering.ids().size(), kNoSplit);
  std::uint64_t unlabelled = 0;
  std::uint64_t hidden = 0;
  std::uint64_t repeated = 0;
  for (const SplitRule& rule : parts.splits) {
    const auto visit = [&](const Rows& rows, std::span<const NodeId> nodes) {
      for (std::size_t row = 0; row < rows.count; ++row) {
        const std::optional<Split> split = rule.assign(rows, row);
        if (!split) continue;
        const bool labelled = has_label(labels, nodes[row]);
        if (!labelled && (!rule.hidden_tests || split != kTestSplit)) {
          ++unlabelled;
          continue;
        }
        hidden += static_cast<int>(!labelled);
        const std::uint8_t earlier = std::exchange(sides[nodes[row]], *split);
        repeated += static_cast<int>(earlier == *split);
        if (earlier == *split || earlier == kNoSplit) continue;
        rows.refuse(row,
                    "node {} is in both the {} and the {} split, and a model must not be measured "
                    "on nodes that it was trained or chosen on.\nKeep each node in one split, or "
                    "draw new ones with --split 0.6,0.2,0.2.",
                    excerpt(id_of(numbering.ids(), nodes[row])), kSplitWords.at(earlier),
                    kSplitWords.at(*split));
      }
    };
    numbering.for_each_node(rule.nodes, rule.columns, Order::kRows, visit, rule.lists_nodes);
  }
  report.note("split", "from {}", parts.splits_from);
  if (unlabelled > 0) report.note("split", "{} left out", counted(unlabelled, "unlabelled node"));
  if (hidden > 0)
    report.note("split", "{} kept, though the source hides their labels",
                counted(hidden, "test node"));
  if (repeated > 0) report.note("split", "{} dropped", counted(repeated, "repeated id"));
  return sides;
}

/// Counts the commonest and the rarest classes by split, and names those that training lacks.
void report_classes(const Labels& labels, const Sides& sides, Report& report) {
  constexpr std::size_t kMostShown = 10;
  std::vector<std::array<std::uint64_t, 4>> counts(labels.class_names.size());
  for (std::uint64_t node = 0; node < sides.size(); ++node) {
    if (labels.of_node[node] != kUnlabelled) ++counts[labels.of_node[node]].at(sides[node]);
  }
  const auto total = [&](std::size_t label) {
    return counts[label][kTrainSplit] + counts[label][kValidSplit] + counts[label][kTestSplit];
  };
  std::vector<std::size_t> order(counts.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t label) { return total(label) == 0; });
  std::ranges::stable_sort(order, std::greater(), total);
  std::vector<std::string> untrained;
  std::uint64_t lacking = 0;
  for (std::size_t i = 0; i < order.size(); ++i) {
    const std::string name = excerpt(labels.class_names[order[i]]);
    const auto [train, valid, test, none] = counts[order[i]];
    if (train == 0 && lacking++ < kMostShown) untrained.push_back(name);
    if (order.size() <= kMostShown || i < 3 || i + 3 >= order.size()) {
      report.note("classes", "{}: {} to train, {} to validate, {} to test", name, commas(train),
                  commas(valid), commas(test));
    } else if (i == 3) {
      report.note("classes", "... {} more ...", commas(order.size() - 6));
    }
  }
  if (lacking == 0) return;
  report.warn(
      "no training node has the {} {}{}, so a model will never predict {}. Move some of those "
      "nodes to training, or pass the label to --unlabelled.",
      lacking == 1 ? "class" : "classes", fmt::join(untrained, ", "),
      lacking > kMostShown ? fmt::format(" and {} more", commas(lacking - kMostShown)) : "",
      lacking == 1 ? "it" : "them");
}

}  // namespace

SplitSizes write_splits(const Parts& parts, const Numbering& numbering, const Labels& labels,
                        const ImportOptions& options, const Path& folder, const Work& work,
                        Report& report, const EdgeRows* edges, Periods* periods) {
  work.progress->begin("making the splits");
  Sides sides;
  if (!parts.splits.empty()) {
    sides = follow_rules(parts, numbering, labels.of_node, report);
    if (periods) periods->text += " The splits are the user's.";
  } else if (periods) {
    sides = split_by_time(*periods, labels.of_node, options, report);
  } else {
    sides = draw(numbering.ids(), labels.of_node, options, edges, report);
  }
  if (periods) describe_periods(*periods, sides, report);
  SplitSizes sizes{};
  for (const Split split : kSplits) {
    Appender<NodeId> file(folder / kSplitFiles.at(split));
    for (std::uint64_t node = 0; node < sides.size(); ++node) {
      if (sides[node] == split) file.add(node);
    }
    sizes.at(split) = file.finish();
  }
  if (sizes[kTrainSplit] == 0) {
    fail(Kind::kInvalid,
         "the splits from {} leave no labelled node to train on. Pass --train with a file of them, "
         "or --split 0.6,0.2,0.2 to draw new splits.",
         parts.splits.empty() ? "the draw" : parts.splits_from);
  }
  if (!labels.of_node.empty() && labels.task->labels == LabelKind::kClass)
    report_classes(labels, sides, report);
  return sizes;
}

}  // namespace millrace::importers

#include "importers/writers/splits.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/text.h"
#include "engine/dataset/shares.h"
#include "engine/random.h"
#include "importers/writers/appender.h"

namespace millrace::importers {
namespace {

/// For each node, a bit for each split that it is in.
using Membership = std::vector<std::uint8_t>;

constexpr Shares kUsualShares{0.6, 0.2, 0.2};

bool has_label(std::span<const Label> labels, std::uint64_t node) {
  return labels.empty() || labels[node] != kUnlabelled;
}

void draw(std::span<const Label> labels, const ImportOptions& options, Membership& member,
          Report& report) {
  const Shares shares = options.split.value_or(kUsualShares);
  std::uint64_t left = member.size() - std::ranges::count(labels, kUnlabelled);
  SplitSizes places = split_sizes(shares, left);
  const Random random(options.seed, Purpose::kSplit);
  // Each node takes one of the places that are left, so the sizes come out exact.
  for (std::uint64_t node = 0; node < member.size(); ++node) {
    if (!has_label(labels, node)) continue;
    std::uint64_t place = random.at(node).below(left--);
    for (const Split split : kSplits) {
      if (place < places.at(split)) {
        member[node] = 1U << split;
        --places.at(split);
        break;
      }
      place -= places.at(split);
    }
  }
  report.note("split", "{} of the {}nodes, drawn with --seed {}{}", fmt::join(shares, ","),
              labels.empty() ? "" : "labelled ", options.seed,
              options.split ? "" : " (--split sets the shares)");
}

void follow_rules(const Parts& parts, const Numbering& numbering, std::span<const Label> labels,
                  Membership& member, Report& report) {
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
        repeated += member[nodes[row]] >> *split & 1U;
        member[nodes[row]] |= 1U << *split;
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
  if (const auto shared =
          std::ranges::count_if(member, [](std::uint8_t bits) { return std::popcount(bits) > 1; });
      shared > 0) {
    report.warn("more than one split has {}, so accuracy will read too high.",
                counted(shared, "node"));
  }
}

}  // namespace

SplitSizes write_splits(const Parts& parts, const Numbering& numbering,
                        std::span<const Label> labels, const ImportOptions& options,
                        const Path& folder, const Work& work, Report& report) {
  work.progress->begin("making the splits");
  Membership member(numbering.ids().size());
  if (parts.splits.empty()) {
    draw(labels, options, member, report);
  } else {
    follow_rules(parts, numbering, labels, member, report);
  }
  SplitSizes sizes{};
  for (const Split split : kSplits) {
    Appender<NodeId> file(folder / kSplitFiles.at(split));
    for (std::uint64_t node = 0; node < member.size(); ++node) {
      if ((member[node] >> split & 1U) != 0) file.add(node);
    }
    sizes.at(split) = file.finish();
  }
  if (sizes[kTrainSplit] == 0) {
    fail(Kind::kInvalid,
         "the splits from {} leave no labelled node to train on. Pass --train with a file of them, "
         "or --split 0.6,0.2,0.2 to draw new splits.",
         parts.splits_from);
  }
  return sizes;
}

}  // namespace millrace::importers

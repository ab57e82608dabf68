#include "importers/writers/drawn_split.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/dataset/arrays.h"
#include "engine/dataset/id_hashes.h"

namespace millrace::importers {
namespace {

/// One step of SplitMix64.
std::uint64_t mixed(std::uint64_t hash, std::uint64_t seed) {
  std::uint64_t z = hash + 0x9E37'79B9'7F4A'7C15 * (seed + 1);
  z = (z ^ z >> 30) * 0xBF58'476D'1CE4'E5B9;
  z = (z ^ z >> 27) * 0x94D0'49BB'1331'11EB;
  return z ^ z >> 31;
}

/// In [0, 1). The Python client draws the same.
double position_of(std::uint64_t hash, std::uint64_t seed) {
  return static_cast<double>(mixed(hash, seed) >> 11) * 0x1p-53;
}

/// Where each split's positions start, and where the last one's end.
using Bounds = std::array<double, 4>;

Bounds bounds_of(const Shares& shares) {
  return {0, shares[0], shares[0] + shares[1], shares[0] + shares[1] + shares[2]};
}

std::uint8_t side_at(double position, const Bounds& bounds) {
  return std::ranges::upper_bound(bounds, position) - bounds.begin() - 1;
}

std::vector<std::uint64_t> hashes_of(const NodeIds& ids) {
  std::vector<std::uint64_t> hashes;
  hashes.reserve(ids.size());
  ids.for_each([&](Integer id, std::string_view name) {
    hashes.push_back(ids.type() == IdType::kInteger ? id_hash(fmt::to_string(id)) : id_hash(name));
  });
  return hashes;
}

class SplitDraw {
 public:
  SplitDraw(const NodeIds& ids, std::span<const Label> labels, const Shares& shares,
            std::uint64_t seed)
      : ids_(&ids),
        labels_(labels),
        seed_(seed),
        bounds_(bounds_of(shares)),
        sides_(ids.size(), kNoSplit) {}

  std::vector<std::uint8_t> draw() && {
    for_each_labelled(
        [&](std::uint64_t node, double position) { sides_[node] = side_at(position, bounds_); });
    if (!labels_.empty()) repair(/*by_class=*/true);
    repair(/*by_class=*/false);
    return std::move(sides_);
  }

 private:
  bool is_labelled(std::uint64_t node) const {
    return labels_.empty() || labels_[node] != kUnlabelled;
  }

  void for_each_labelled(const auto& visit) const {
    const bool integers = ids_->type() == IdType::kInteger;
    fmt::memory_buffer digits;
    ids_->for_each([&, next = std::uint64_t{0}](Integer id, std::string_view name) mutable {
      const std::uint64_t node = next++;
      if (!is_labelled(node)) return;
      if (integers) {
        digits.clear();
        fmt::format_to(fmt::appender(digits), "{}", id);
        name = {digits.data(), digits.size()};
      }
      visit(node, position_of(id_hash(name), seed_));
    });
  }

  struct Group {
    std::array<std::uint64_t, 4> sizes{};  ///< In each split, and in none.
    double distance = INFINITY;
    std::uint64_t nearest = 0;

    /// Training may take a split's last node, if no split has two.
    bool can_spare(std::size_t side) const {
      const bool is_scarce = sizes[kTrainSplit] == 0 && sizes[kNoSplit] == 0 &&
                             std::max(sizes[kValidSplit], sizes[kTestSplit]) < 2;
      const std::uint64_t kept = side == kNoSplit || is_scarce ? 0 : 1;
      return sizes.at(side) > kept;
    }
    bool needs(Split split) const {
      return sizes.at(split) == 0 &&
             std::ranges::any_of(std::array{0, 1, 2, 3}, [&](int side) { return can_spare(side); });
    }
  };

  void repair(bool by_class) {
    std::vector<Group> groups(by_class ? std::ranges::max(labels_) + 1 : 1);
    const auto group_of = [&](std::uint64_t node) -> Group& {
      return groups[by_class ? labels_[node] : 0];
    };
    for (std::uint64_t node = 0; node < sides_.size(); ++node) {
      if (is_labelled(node)) ++group_of(node).sizes.at(sides_[node]);
    }
    for (const Split split : kSplits) {
      const double low = bounds_.at(split);
      const double high = bounds_.at(split + 1);
      const auto needs = [&](const Group& group) { return group.needs(split); };
      if (low == high || std::ranges::none_of(groups, needs)) continue;
      for_each_labelled([&](std::uint64_t node, double position) {
        Group& group = group_of(node);
        const double distance = std::max(low - position, position - high);
        if (group.sizes.at(split) > 0 || !group.can_spare(sides_[node]) ||
            distance >= group.distance)
          return;
        group.distance = distance;
        group.nearest = node;
      });
      for (Group& group : groups) {
        if (!needs(group)) continue;
        --group.sizes.at(std::exchange(sides_[group.nearest], split));
        ++group.sizes.at(split);
        group.distance = INFINITY;
      }
    }
  }

  const NodeIds* ids_;
  std::span<const Label> labels_;
  std::uint64_t seed_;
  Bounds bounds_;
  std::vector<std::uint8_t> sides_;
};

}  // namespace

std::vector<std::uint8_t> draw_splits(const NodeIds& ids, std::span<const Label> labels,
                                      const Shares& shares, std::uint64_t seed) {
  return SplitDraw(ids, labels, shares, seed).draw();
}

std::vector<std::uint8_t> draw_edge_splits(const EdgeRows& edges, std::span<const Label> labels,
                                           const Shares& shares, std::uint64_t seed) {
  constexpr std::size_t kStep = 1 << 16;
  const std::vector source_hashes = hashes_of(*edges.sources);
  const std::vector target_hashes = hashes_of(*edges.targets);
  const InputFile source_file(edges.folder / arrays::kEdgeSources.file);
  const InputFile target_file(edges.folder / arrays::kEdgeTargets.file);
  const Bounds bounds = bounds_of(shares);
  std::vector<std::uint8_t> sides(labels.size(), kNoSplit);
  for (std::uint64_t first = 0; first < sides.size(); first += kStep) {
    std::vector<NodeId> sources(std::min(kStep, sides.size() - first));
    std::vector<NodeId> targets(sources.size());
    source_file.read(first, std::span(sources));
    target_file.read(first, std::span(targets));
    for (std::size_t i = 0; i < sources.size(); ++i) {
      if (labels[first + i] == kUnlabelled) continue;
      std::uint64_t one = source_hashes[sources[i]];
      std::uint64_t other = target_hashes[targets[i]];
      if (edges.undirected && one > other) std::swap(one, other);
      sides[first + i] = side_at(position_of(mixed(one, 0) ^ other, seed), bounds);
    }
  }
  return sides;
}

}  // namespace millrace::importers

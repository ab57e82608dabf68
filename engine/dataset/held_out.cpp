#include "engine/dataset/held_out.h"

#include <algorithm>

#include "base/error.h"
#include "engine/random.h"

namespace millrace {

HeldOut hold_out_edges(const Shares& shares, std::uint64_t seed, std::span<EdgeOffset> offsets,
                       std::span<NodeId> neighbors, std::span<float> weights,
                       const std::stop_token& stop) {
  const Random random(seed, Purpose::kEdgeSplit);
  const double valid_below = shares[kValidSplit] * 0x1p32;
  const double test_below = valid_below + shares[kTestSplit] * 0x1p32;
  HeldOut held;
  EdgeOffset edge = 0;
  EdgeOffset kept = 0;
  for (NodeId node = 0; node + std::size_t{1} < offsets.size(); ++node) {
    check_stop(stop);
    for (; edge < offsets[node + 1]; ++edge) {
      const std::uint64_t key = pair_key(node, neighbors[edge]);
      if (const double lot = random.at(key).bits32(); lot < test_below && node != neighbors[edge]) {
        held.at(lot < valid_below ? 0 : 1).push_back(key);
        continue;
      }
      if (!weights.empty()) weights[kept] = weights[edge];
      neighbors[kept++] = neighbors[edge];
    }
    offsets[node + 1] = kept;
  }
  for (std::vector<std::uint64_t>& keys : held) {
    std::ranges::sort(keys);
    keys.erase(std::ranges::unique(keys).begin(), keys.end());
  }
  return held;
}

}  // namespace millrace

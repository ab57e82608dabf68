#include "engine/dataset/shares.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace millrace {

void check_shares(const Shares& shares) {
  const auto [train, valid, test] = shares;
  if (train > 0 && valid >= 0 && test >= 0 && train + valid + test <= 1 + 1e-9) return;
  fail(Kind::kInvalid,
       "--split is {},{},{}. Give the shares of training, validation and test nodes: the first "
       "above 0, and together at most 1.",
       train, valid, test);
}

SplitSizes split_sizes(const Shares& shares, std::uint64_t nodes) {
  SplitSizes sizes{};
  double share_so_far = 0;
  std::uint64_t taken = 0;
  for (const Split split : kSplits) {
    share_so_far += shares.at(split);
    const std::uint64_t end = std::llround(share_so_far * static_cast<double>(nodes));
    sizes.at(split) = std::min(std::max<std::uint64_t>(end, 1), nodes) - taken;
    taken += sizes.at(split);
  }
  return sizes;
}

}  // namespace millrace

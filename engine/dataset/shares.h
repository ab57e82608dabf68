#pragma once

#include <array>
#include <cstdint>

#include "engine/dataset/shape.h"

namespace millrace {

/// The share of the nodes that each split gets, as --split gives them.
using Shares = std::array<double, 3>;

/// Refuses shares that leave nothing to train on, or add up to more than 1.
void check_shares(const Shares& shares);

/// At least one of `nodes` trains. Shares that add up to 1 leave no node out.
SplitSizes split_sizes(const Shares& shares, std::uint64_t nodes);

}  // namespace millrace

#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <span>

#include "engine/collective/collective.h"

namespace millrace {

/// What the collective tests need of a library. Each rank calls the last two in a fork of its own.
struct CollectiveLibrary {
  std::chrono::seconds patience;  ///< Long enough for the ranks to connect.
  std::function<int()> most_ranks;
  std::function<std::unique_ptr<Collective>(const Group&)> join;
  /// Has the collective sum `values` as it would a gradient, and waits for the result.
  std::function<void(Collective&, std::span<float> values)> sum_gradient;
};

/// One set of tests for every library. A test skips if it needs more ranks than the host has.
class Collectives : public testing::TestWithParam<CollectiveLibrary> {};

}  // namespace millrace

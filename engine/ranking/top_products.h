#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/graph/graph.h"

namespace millrace {

/// A target, counted from 0 in its own table, and what it is ranked by.
struct Candidate {
  NodeId target = 0;
  float product = 0;
  float scorer = 0;
};

/// The most queries that `top_products` takes at once. They stay in a core's cache.
constexpr std::size_t kQueriesAtOnce = 128;

/// For each query, the `count` rows of `targets` with which it has the largest products, among
/// those that it `may_take`, in no order. Of equal ones it takes the first. The search is exact,
/// and runs on the calling thread.
std::vector<std::vector<Candidate>> top_products(
    std::span<const float* const> queries, std::span<const float> targets, std::size_t width,
    std::size_t count, const std::function<bool(std::size_t query, NodeId target)>& may_take);

}  // namespace millrace

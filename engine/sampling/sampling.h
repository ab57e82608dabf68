#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

namespace millrace {

/// One number per layer, from the input layer on: the last applies to the seeds.
using Fanout = std::vector<std::int32_t>;
constexpr std::int32_t kAllNeighbors = -1;

/// How a node's neighbours are drawn. All but the first have a type in methods/, and a line in
/// `with_method`.
enum class Method : std::uint8_t {
  kUniform,
  kUniformRepeats,
  kWeighted,
  kWeightedRepeats,
  kWalks,
  kLabor
};

struct MethodName {
  std::string_view name;
  Method method;
};

/// The first name of each is Millrace's, and any other GNNLab's.
constexpr std::array<MethodName, 12> kMethodNames{{
    {"uniform", Method::kUniform},
    {"uniform_replace", Method::kUniformRepeats},
    {"weighted", Method::kWeighted},
    {"weighted_replace", Method::kWeightedRepeats},
    {"random_walk", Method::kWalks},
    {"labor", Method::kLabor},
    {"khop0", Method::kUniform},
    {"khop2", Method::kUniform},
    {"khop1", Method::kUniformRepeats},
    {"weighted_khop_hash_dedup", Method::kWeighted},
    {"weighted_khop", Method::kWeightedRepeats},
    {"weighted_khop_prefix", Method::kWeightedRepeats},
}};

constexpr std::string_view name_of(Method method) {
  return kMethodNames.at(static_cast<std::size_t>(method)).name;
}

constexpr bool needs_weights(Method method) {
  return method == Method::kWeighted || method == Method::kWeightedRepeats;
}

/// What a model wants a block's weights to be.
enum class EdgeValues : std::uint8_t {
  kNone,
  kMean,  ///< Shares that sum to 1, where the method's edges are not all equal. Else none.
  kSum,   ///< Such that the weighted sum is, on average, the sum over all neighbours.
  kGcn,   ///< The same, times both ends' norms.
};

struct Walks {
  std::uint32_t count = 4;
  std::uint32_t length = 3;
  double stop = 0.5;  ///< The chance that a walk ends after each step.
};

/// With the graph and a batch's key, all that decides its blocks.
struct Sampling {
  Fanout fanout;
  std::uint64_t seed = 0;
  Method method = Method::kUniform;
  EdgeValues values = EdgeValues::kMean;
  /// Each destination's last edge is from itself, and the graph's own self-loops are left out.
  bool self_loops = false;
  Walks walks = {};
  Fanout eval_fanout = {};  ///< For validation and the test, unless it is empty.
  /// In validation and the test, a node's draws for a layer are the same in every batch.
  bool fixed_evaluation = false;
  /// With Method::kWeightedRepeats, a sum is that of the neighbours times their weights, which are
  /// scaled to average 1 in each row. Otherwise it is that of the neighbours alone.
  bool weighted_sums = false;

  /// Whether every draw becomes an edge as it is, unless some are hidden.
  bool keeps_every_draw() const {
    return method == Method::kUniform && !self_loops &&
           (values == EdgeValues::kMean || values == EdgeValues::kNone);
  }

  /// Whether a block that was sampled with this fanout has weights.
  bool weighs(std::int32_t its_fanout) const {
    if (values != EdgeValues::kMean) return values != EdgeValues::kNone;
    return method == Method::kWalks ||
           (method == Method::kWeightedRepeats && its_fanout == kAllNeighbors);
  }
};

}  // namespace millrace

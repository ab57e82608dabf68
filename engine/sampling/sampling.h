#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "engine/dataset/topology.h"

namespace millrace {

/// How a node's neighbours are drawn. Each has a file in methods/, and a line in methods.h.
struct SamplerType {
  std::string_view name;
  std::array<std::string_view, 2> gnnlab_names = {};
  bool weighted = false;  ///< It reads the edges' weights.
  bool replaces = false;  ///< It may draw an edge more than once.
  bool walks = false;     ///< It finds nodes by random walks, so they need not be neighbours.
  /// A mean or sum over its draws is a usable estimate of that over all the neighbours.
  bool estimates_all = true;
};

/// Without replacement. It has no file, since each device has a fast way of its own.
inline constexpr SamplerType kUniform{.name = "uniform", .gnnlab_names = {"khop0", "khop2"}};

/// The latest events before an example's time. Only a sampler with times has it.
inline constexpr SamplerType kRecent{.name = "recent", .estimates_all = false};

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

/// What is sampled for one layer.
struct HopPlan {
  struct Draw {
    std::uint32_t relation = 0;
    std::int32_t fanout = 0;
    const SamplerType* method = &kUniform;  ///< Uniform, where the job's does not suit it.
  };

  std::vector<std::uint32_t> tables;  ///< Of its destinations.
  std::vector<Draw> draws = {};
};

/// With the graph and a batch's key, all that decides its blocks.
struct Sampling {
  Fanout fanout;
  std::uint64_t seed = 0;
  const SamplerType* method = &kUniform;
  EdgeValues values = EdgeValues::kMean;
  /// Each destination's last edge is from itself, and the graph's own self-loops are left out.
  bool self_loops = false;
  Walks walks = {};
  Fanout eval_fanout = {};  ///< For validation and the test, unless it is empty.
  /// In validation and the test, a node's draws for a layer are the same in every batch.
  bool fixed_evaluation = false;
  /// With kWeightedReplace, a sum is that of the neighbours times their weights, which are
  /// scaled to average 1 in each row. Otherwise it is that of the neighbours alone.
  bool weighted_sums = false;

  Topology topology = {};

  /// With any head.
  std::size_t layers() const { return fanout.size() + (topology.has_head() ? 1 : 0); }

  /// For each of those, from the input layer on.
  std::vector<HopPlan> plan(bool evaluates) const;

  bool needs_norms() const { return values == EdgeValues::kGcn; }

  /// Whether every draw becomes an edge as it is, unless some are hidden.
  bool keeps_every_draw(const HopPlan::Draw& draw) const {
    return draw.method == &kUniform && !self_loops &&
           !topology.relations[draw.relation].edge_table &&
           (values == EdgeValues::kMean || values == EdgeValues::kNone);
  }

  /// The same for all the relations.
  bool keeps_every_draw() const {
    for (std::uint32_t r = 0; r < topology.relations.size(); ++r) {
      if (!keeps_every_draw({r, 0, method})) return false;
    }
    return true;
  }

  /// Whether a block that was drawn so has weights.
  bool weighs(const HopPlan::Draw& draw) const {
    if (values != EdgeValues::kMean) return values != EdgeValues::kNone;
    return draw.method->walks ||
           (draw.method->weighted && draw.method->replaces && draw.fanout == kAllNeighbors);
  }
};

}  // namespace millrace

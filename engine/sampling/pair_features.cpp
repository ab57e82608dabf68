#include "engine/sampling/pair_features.h"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace millrace {
namespace {

// A hub must not hold a batch up, so only the last so many of a node's edges are read.
constexpr std::uint32_t kMostEdges = 4096;
constexpr std::uint32_t kMostRecentEdges = 256;

constexpr std::uint32_t kSharedInputs = 7;
constexpr std::uint32_t kMostContacts = 20;

std::span<const NodeId> last_sources(PastEvents edges, std::uint32_t most) {
  return std::span(edges.sources, edges.count).last(std::min(most, edges.count));
}

}  // namespace

std::uint32_t PairFeatures::width(const Topology& topology) {
  return kSharedInputs + (topology.timing ? 6 * TimeEncoder::kEventInputs : 0);
}

PairFeatures::PairFeatures(const Topology& topology, const Graphs& graphs,
                           std::span<const Newcomer> newcomers)
    : timing_(topology.timing),
      one_type_(topology.seeds.size() == 1),
      undirected_(topology.links && topology.relations[*topology.links].reverse == topology.links),
      rows_{topology.tables[topology.seeds.front()].rows,
            topology.tables[topology.seeds.back()].rows},
      newcomers_(newcomers),
      forward_(TimedRelation::of(graphs[topology.links.value_or(0)])) {
  if (const auto reverse = topology.relations[topology.links.value_or(0)].reverse)
    reverse_ = TimedRelation::of(graphs[*reverse]);
}

PairFeatures::Edges PairFeatures::edges_of(NodeId node, bool is_target, Time horizon) const {
  for (const auto& [newcomer, neighbors] : newcomers_) {
    if (node == newcomer)
      return {{{neighbors.data(), nullptr, static_cast<std::uint32_t>(neighbors.size())}}};
  }
  Edges edges;
  if (one_type_ || is_target) edges[0] = forward_.past_of(node, horizon);
  if (reverse_.offsets && !undirected_ && (one_type_ || !is_target))
    edges[1] = reverse_.past_of(node, horizon);
  return edges;
}

std::uint32_t PairFeatures::most_edges() const {
  return timing_ ? kMostRecentEdges : kMostEdges;
}

void PairFeatures::list_near(NodeId source, const Edges& edges, Time horizon) {
  if (std::exchange(near_of_, {source, horizon}) == std::pair(source, horizon)) return;
  near_.clear();
  for (const PastEvents& way : std::span(edges).first(one_type_ ? 2 : 0)) {
    for (const NodeId node : last_sources(way, most_edges())) near_.emplace(node, 0);
  }
  near_.erase(source);
}

/// The ends' degrees, their common neighbours, and the indices of Adamic and Adar, of resource
/// allocation and of Jaccard.
double PairFeatures::write_shared(Link pair, NodeId hidden, const Edges& of_source,
                                  const Edges& of_target, Time horizon, float* out) {
  const std::uint32_t most = most_edges();
  const auto degree_of = [&](const Edges& edges, NodeId other) {
    std::uint64_t degree = 0;
    for (const PastEvents& way : edges)
      degree += way.count - (timing_ ? 0 : std::ranges::count(last_sources(way, most), other));
    return degree;
  };
  std::uint64_t source_degree = degree_of(of_source, hidden == kNoNode ? pair.target : hidden);
  std::uint64_t target_degree = degree_of(of_target, pair.source);
  // Without times, a pair and its reverse are one example.
  if (one_type_ && !timing_ && source_degree > target_degree)
    std::swap(source_degree, target_degree);
  list_near(pair.source, of_source, horizon);
  ++pairs_;
  std::uint64_t common = 0;
  std::uint64_t adamic_adar = 0;  // Both in units of 2^-16.
  std::uint64_t allocation = 0;
  for (const PastEvents& way : std::span(of_target).first(near_.empty() ? 0 : 2)) {
    for (const NodeId node : last_sources(way, most)) {
      const auto found = near_.find(node);
      if (found == near_.end() || node == pair.target || node == hidden ||
          std::exchange(found->second, pairs_) == pairs_)
        continue;
      const Edges its = edges_of(node, true, horizon);
      const std::uint64_t degree =
          std::max<std::uint64_t>(2, newcomers_.size() + its[0].count + its[1].count);
      ++common;
      adamic_adar += (1 << 24) / fixed_log(degree - 1);
      allocation += (1 << 16) / degree;
    }
  }
  const std::uint64_t either = std::max<std::uint64_t>(1, source_degree + target_degree - common);
  for (const std::uint64_t count : {source_degree, target_degree, common, adamic_adar >> 13,
                                    allocation >> 10, 64 * common / either})
    *out++ = 2 * count_input(count);
  *out = common > 0 ? 1 : 0;
  return static_cast<double>(allocation) * 0x1p-16;
}

/// The two lists hold the same contacts, and the shorter one reaches further back. But a node that
/// came with a request is in no other's list.
float* PairFeatures::write_contacts(PastEvents of_one, NodeId other, PastEvents of_other,
                                    NodeId one, Time now, float* out) const {
  const bool swaps = of_other.times != nullptr && one < rows_[1] &&
                     (other >= rows_[0] || of_other.count < of_one.count);
  const PastEvents edges = swaps ? of_other : of_one;
  std::array<Time, kMostContacts> times{};
  std::uint32_t found = 0;
  for (std::uint32_t back = 1; back <= std::min(edges.count, kMostEdges) && found < kMostContacts;
       ++back) {
    const std::uint32_t i = edges.count - back;
    if (edges.sources[i] == (swaps ? one : other))
      times.at(kMostContacts - ++found) = edges.times[i];
  }
  const Timing timing = timing_.value_or(Timing());
  return TimeEncoder{timing.unit, timing.cycles}.write_events(
      {nullptr, times.data() + kMostContacts - found, found}, now, out);
}

double PairFeatures::write(Link pair, Time now, float* out, NodeId hidden) {
  const Time horizon = timing_ ? timing_->horizon(now) : kLatestTime;
  Edges of_source = edges_of(pair.source, false, horizon);
  Edges of_target = edges_of(pair.target, true, horizon);
  const auto times_of = [](const Edges& edges) {
    return std::span(edges[0].times, edges[0].count) | std::views::reverse;
  };
  if (timing_ && undirected_ &&
      std::ranges::lexicographical_compare(times_of(of_target), times_of(of_source))) {
    std::swap(of_source, of_target);
    pair = pair.reversed();
  }
  const double allocation = write_shared(pair, hidden, of_source, of_target, horizon, out);
  if (!timing_) return allocation;
  out += kSharedInputs;
  out = write_contacts(of_target[0], pair.source, of_source[1], pair.target, now, out);
  out = write_contacts(of_source[0], pair.target, of_target[1], pair.source, now, out);
  // What a contact is worth depends on how busy the two are.
  for (const Edges* const end : {&of_source, &of_target}) {
    for (const PastEvents& way : *end)
      out = TimeEncoder{timing_->unit, timing_->cycles}.write_events(way, now, out);
  }
  return allocation;
}

}  // namespace millrace

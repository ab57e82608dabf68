#include "engine/sampling/events.h"

#include <boost/sort/pdqsort/pdqsort.hpp>

namespace millrace {

std::span<Event> Events::list(const Graph& graph, bool undirected, std::span<Event> out) {
  std::size_t used = 0;
  for (NodeId target = 0; target < graph.nodes(); ++target) {
    for (EdgeOffset edge = graph.offsets[target]; edge < graph.offsets[target + std::size_t{1}];
         ++edge) {
      Event event{graph.times[edge], graph.neighbors[edge], target};
      if (undirected && event.source > event.target) continue;
      if (undirected && Random(event.time, Purpose::kNegatives).below(2) == 0)
        std::swap(event.source, event.target);
      out[used++] = event;
    }
  }
  out = out.first(used);
  boost::sort::pdqsort(out.begin(), out.end());
  return out;
}

std::span<std::uint64_t> Events::find_arrivals(std::span<const Event> events,
                                               std::span<std::uint64_t> out) {
  std::vector<bool> seen(out.size());
  std::size_t used = 0;
  for (std::uint64_t place = 0; place < events.size(); ++place) {
    if (!seen[events[place].target]) out[used++] = place;
    seen[events[place].target] = true;
  }
  return out.first(used);
}

Event Events::corrupt(std::uint64_t place, bool trains, Random random) const {
  constexpr std::uint64_t kTries = 16;
  const Event event = all[place];
  const auto known = static_cast<std::uint32_t>(
      std::ranges::upper_bound(arrivals, event.time, {},
                               [&](std::uint64_t first) { return all[first].time; }) -
      arrivals.begin());
  const bool changes_source = trains && std::ranges::binary_search(arrivals.first(known), place);
  if (changes_source && outgoing.offsets != nullptr &&
      outgoing.past_of(event.source, event.time - 1).count == 0)
    return event;
  Event pair = event;
  for (std::uint64_t turn = 0; turn < kTries; ++turn) {
    const Random draw = random.at(turn);
    if (changes_source) {
      pair.source =
          all[(std::uint64_t{draw.at(0).bits32()} << 32 | draw.at(1).bits32()) % (place + 1)]
              .source;
    } else {
      pair.target = all[arrivals[draw.below(known)]].target;
    }
    if (pair != event && (!one_type || pair.source != pair.target)) break;
  }
  return pair;
}

void sample_events(Sampler& sampler, const BatchKey& key, std::span<const Event> pairs,
                   std::size_t events, bool one_type, std::span<std::byte> slot) {
  std::array<std::vector<NodeId>, 2> nodes;
  std::array<std::vector<Time>, 2> times;
  std::vector<std::uint32_t> ends;
  for (std::size_t i = 0; i < pairs.size(); ++i) {
    for (std::size_t end = 0; const auto node : {&Event::source, &Event::target}) {
      const std::size_t table = one_type ? 0 : end;
      if (i >= events && pairs[i].*node == pairs[i % events].*node) {
        ends.push_back(ends[2 * (i % events) + end]);
      } else {
        ends.push_back(nodes.at(table).size());
        nodes.at(table).push_back(pairs[i].*node);
        times.at(table).push_back(pairs[i].time);
      }
      ++end;
    }
  }
  for (std::size_t i = 1; i < ends.size() && !one_type; i += 2) ends[i] += nodes[0].size();
  sampler.sample_at(key, {nodes[0], times[0]}, slot, {nodes[1], times[1]});
  add_pairs(slot, ends);
}

void add_pair_features(const Topology& topology, const Graphs& graphs, std::span<const Event> pairs,
                       std::span<std::byte> slot, std::span<const Newcomer> newcomers) {
  const std::uint64_t width = PairFeatures::width(topology);
  const std::span rows =
      BatchWriter(slot).add_table(BatchArray::kPairFeatures, pairs.size() * width);
  PairFeatures features(topology, graphs, newcomers);
  for (std::size_t i = 0; i < pairs.size(); ++i)
    features.write({pairs[i].source, pairs[i].target}, pairs[i].time, &rows[i * width]);
}

}  // namespace millrace

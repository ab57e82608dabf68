#include "engine/dataset/held_out.h"

#include <algorithm>

#include <boost/unordered/unordered_flat_set.hpp>
#include "base/error.h"
#include "engine/dataset/id_hashes.h"
#include "engine/random.h"

namespace millrace {
namespace {

void sort_row(const OwnGraph& graph, EdgeOffset first, std::uint64_t count) {
  const std::span neighbors = graph.neighbors.subspan(first, count);
  if (std::ranges::is_sorted(neighbors)) return;
  std::vector<std::tuple<NodeId, float, std::uint32_t>> edges(count);
  for (std::size_t i = 0; i < count; ++i) {
    edges[i] = {neighbors[i], graph.weights.empty() ? 0 : graph.weights[first + i],
                graph.edge_rows.empty() ? 0 : graph.edge_rows[first + i]};
  }
  std::ranges::sort(edges);
  for (std::size_t i = 0; i < count; ++i) {
    neighbors[i] = std::get<0>(edges[i]);
    if (!graph.weights.empty()) graph.weights[first + i] = std::get<1>(edges[i]);
    if (!graph.edge_rows.empty()) graph.edge_rows[first + i] = std::get<2>(edges[i]);
  }
}

void move_edge(const OwnGraph& graph, EdgeOffset from, EdgeOffset to) {
  if (!graph.weights.empty()) graph.weights[to] = graph.weights[from];
  if (!graph.edge_rows.empty()) graph.edge_rows[to] = graph.edge_rows[from];
  graph.neighbors[to] = graph.neighbors[from];
}

/// Sorts the links and drops their copies. Of a link and its reverse, a coin keeps one.
void keep_each_pair_once(std::vector<Link>& links, Random random) {
  std::ranges::sort(links);
  links.erase(std::ranges::unique(links).begin(), links.end());
  std::vector<bool> dropped(links.size());
  for (std::size_t i = 0; i < links.size(); ++i) {
    const auto [source, target] = links[i];
    const bool rising = random.at(pair_key(source, target)).at(0).below(2) == 0;
    dropped[i] =
        rising != (source < target) && std::ranges::binary_search(links, links[i].reversed());
  }
  std::size_t kept = 0;
  for (std::size_t i = 0; i < links.size(); ++i) {
    if (!dropped[i]) links[kept++] = links[i];
  }
  links.resize(kept);
}

/// Calls `use(word, bit)` for the three places of a key in a filter of so many words.
void for_each_bit(std::uint64_t key, std::size_t words, const auto& use) {
  const Random random = Random(0, Purpose::kEdgeSplit).at(key);
  for (std::uint64_t turn = 0; turn < 3; ++turn) {
    const std::uint64_t bit = random.at(turn).bits32() % (64 * words);
    use(bit / 64, std::uint64_t{1} << bit % 64);
  }
}

}  // namespace

void TrainedLinks::add(const Graph& graph, NodeId shift, std::span<const std::uint32_t> keys) {
  constexpr std::uint64_t kEdgesInAWord = 5;
  constexpr std::uint64_t kMostWords = 1 << 25;
  const std::uint64_t needed = std::min(graph.neighbors.size() / kEdgesInAWord + 1, kMostWords);
  if (words.empty()) words.resize(needed);
  // A place is a remainder, so two copies of a filter hold what it did.
  for (std::size_t size = words.size(); size < needed - needed / 3; size *= 2) {
    words.resize(2 * size);
    std::copy_n(words.data(), size, &words[size]);
  }
  for (std::uint64_t node = 0; node < graph.nodes(); ++node) {
    for (EdgeOffset edge = graph.offsets[node]; edge < graph.offsets[node + 1]; ++edge) {
      for_each_bit(pair_key(keys[graph.neighbors[edge]], keys[node + shift]), words.size(),
                   [&](std::size_t word, std::uint64_t bit) { words[word] |= bit; });
    }
  }
}

bool TrainedLinks::contains(std::uint64_t key) const {
  if (words.empty()) return false;
  bool all = true;
  for_each_bit(key, words.size(),
               [&](std::size_t word, std::uint64_t bit) { all = all && (words[word] & bit) != 0; });
  return all;
}

HeldOut load_listed_links(const Dataset& relation, NodeId shift) {
  const DatasetShape& shape = relation.shape;
  HeldOut listed;
  for (std::size_t split = 0; split < listed.size(); ++split) {
    const InputFile* const file = relation.find(*arrays::kListedLinks.at(split));
    if (!file) continue;
    std::vector<Link>& links = listed.at(split);
    links.resize(shape.listed_links.at(split));
    file->read(0, std::span(links));
    for (Link& link : links) {
      if (link.source >= (shape.sources > 0 ? shape.sources : shape.nodes) ||
          link.target >= shape.nodes)
        fail(Kind::kInvalid, "{} has a number that is no node. Copy or import the dataset again.",
             file->path().native());
      link.target += shift;
    }
    std::erase_if(links, [](Link link) { return link.source == link.target; });
    keep_each_pair_once(links, Random(0, Purpose::kEdgeSplit));
  }
  std::erase_if(listed[0], [&](Link link) {
    return std::ranges::binary_search(listed[1], link) ||
           std::ranges::binary_search(listed[1], link.reversed());
  });
  return listed;
}

void load_node_keys(const Dataset& dataset, std::span<std::uint32_t> keys,
                    const std::stop_token& stop) {
  // Nodes whose keys collide still have each edge in one split.
  const Random mix(0, Purpose::kEdgeSplit);
  for_each_id_hash(dataset, stop,
                   [&](NodeId node, std::uint64_t hash) { keys[node] = mix.at(hash).bits32(); });
}

HeldOut hold_out_later(std::span<const Time> times, Time training_end, Time validation_end,
                       const OwnGraph& graph, const std::stop_token& stop) {
  const auto [offsets, neighbors, weights, edge_rows, source_shift, target_shift] = graph;
  HeldOut held;
  EdgeOffset edge = 0;
  EdgeOffset kept = 0;
  for (NodeId node = 0; node + std::size_t{1} < offsets.size(); ++node) {
    check_stop(stop);
    for (boost::unordered_flat_set<NodeId> met; edge < offsets[node + 1]; ++edge) {
      const Link link{neighbors[edge] + source_shift, node + target_shift};
      const bool is_new = met.insert(link.source).second && link.source != link.target;
      if (times[edge] <= training_end) {
        move_edge(graph, edge, kept++);
      } else if (is_new) {
        held.at(times[edge] <= validation_end ? 0 : 1).push_back(link);
      }
    }
    offsets[node + 1] = kept;
  }
  for (std::vector<Link>& links : held) keep_each_pair_once(links, Random(0, Purpose::kEdgeSplit));
  return held;
}

HeldOut hold_out_edges(const Shares& shares, std::uint64_t seed,
                       std::span<const std::uint32_t> keys, const OwnGraph& graph,
                       const std::stop_token& stop, const SettledLinks& settled) {
  const auto [offsets, neighbors, weights, edge_rows, source_shift, target_shift] = graph;
  const Random random(seed, Purpose::kEdgeSplit);
  const double valid_below = shares[kValidSplit] * 0x1p32;
  const double test_below = valid_below + shares[kTestSplit] * 0x1p32;
  const auto key_of = [&](NodeId node) { return keys.empty() ? node : keys[node]; };
  const auto as_held = [&](Link link) {
    return keys.empty() ? std::min(link, link.reversed()) : link;
  };
  HeldOut held;
  EdgeOffset edge = 0;
  EdgeOffset kept = 0;
  for (NodeId node = 0; node + std::size_t{1} < offsets.size(); ++node) {
    check_stop(stop);
    if (!keys.empty()) sort_row(graph, edge, offsets[node + 1] - edge);
    for (; edge < offsets[node + 1]; ++edge) {
      const Link link{neighbors[edge] + source_shift, node + target_shift};
      if (std::ranges::binary_search(settled.listed, pair_key(link.source, link.target))) continue;
      const std::uint64_t key = pair_key(key_of(link.source), key_of(link.target));
      const double lot = random.at(key).bits32();
      if (lot < test_below && link.source != link.target && !settled.trained.contains(key)) {
        held.at(lot < valid_below ? 0 : 1).push_back(as_held(link));
        continue;
      }
      move_edge(graph, edge, kept++);
    }
    offsets[node + 1] = kept;
  }
  for (std::vector<Link>& links : held) keep_each_pair_once(links, random);
  return held;
}

}  // namespace millrace

#include "engine/sampling/undirected_links.h"

#include <numeric>

#include "engine/sampling/history.h"

namespace millrace {

UndirectedLinks::UndirectedLinks(const Graph& links, NodeId shift, Time horizon)
    : shift_(shift), offsets_(shift + links.nodes() + 1), popularity_(links.nodes()) {
  const auto for_each_link = [&](const auto& visit) {
    for (NodeId row = 0; row < links.nodes(); ++row) {
      const PastEvents past = TimedRelation::of(links).past_of(row, horizon);
      for (const NodeId source : std::span(past.sources, past.count)) {
        if (source != row + shift) visit(source, row + shift);
      }
    }
  };
  for_each_link([&](std::size_t source, std::size_t target) {
    ++offsets_[source + 1];
    ++offsets_[target + 1];
  });
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  neighbors_.resize(offsets_.back());

  // A node's outgoing links come first, and rise. Its incoming ones fill the rest of its row.
  std::vector<EdgeOffset> middles(offsets_.begin(), offsets_.end() - 1);
  for_each_link([&](NodeId source, NodeId target) { neighbors_[middles[source]++] = target; });
  for_each_link([&](NodeId source, NodeId target) {
    neighbors_[middles[target] + popularity_[target - shift]++] = source;
  });

  std::vector<NodeId> row;
  EdgeOffset kept = 0;
  for (std::size_t node = 0; node < nodes(); ++node) {
    NodeId* const all = neighbors_.data();
    std::sort(all + middles[node], all + offsets_[node + 1]);
    const std::span outgoing(all + offsets_[node],
                             std::unique(all + offsets_[node], all + middles[node]));
    const std::span incoming(all + middles[node],
                             std::unique(all + middles[node], all + offsets_[node + 1]));
    if (node >= shift) popularity_[node - shift] = incoming.size();
    was_undirected_ = was_undirected_ && std::ranges::equal(outgoing, incoming);
    row.clear();
    std::ranges::set_union(outgoing, incoming, std::back_inserter(row));
    std::ranges::copy(row, all + kept);
    offsets_[node] = kept;
    kept += row.size();
  }
  offsets_.back() = kept;
  neighbors_.resize(kept);
}

}  // namespace millrace

#include <fmt/ranges.h>

#include <numeric>

#include "base/parallel.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/held_out.h"
#include "engine/random.h"
#include "loader/loaded_data.h"

namespace millrace {
namespace {

void load_target(const Dataset& part, std::size_t place, Segments& out) {
  const DatasetShape& shape = part.shape;
  const std::span labels = out.create<Label>(segment_of("labels", place), shape.nodes);
  load_labels(part, labels, {});
  if (shape.has_targets())
    load_targets(part, out.create<float>(segment_of("targets", place), shape.nodes * shape.classes),
                 {});
  if (shape.splits[kTrainSplit] == 0) return;
  std::vector<NodeId> all(shape.seeds());
  const LoadedSplits splits = load_splits(part, labels, all, {});
  out.copy(segment_of("warnings", place), fmt::to_string(fmt::join(splits.warnings, "\n")));
  const std::span masks = out.create<std::uint8_t>(segment_of("masks", place), shape.nodes);
  std::span rest(all);
  for (const Split split : kSplits) {
    const std::span rows = rest.first(splits.sizes.at(split));
    for (const NodeId row : rows) masks[row] |= 1 << split;
    out.copy(segment_of(kSplitNames.at(split), place), rows);
    rest = rest.subspan(rows.size());
  }
}

template <class T>
void pick(const std::string& name, std::span<const T> values, std::span<const NodeId> rows,
          Segments& out) {
  std::ranges::transform(rows, out.create<T>(name, rows.size()).begin(),
                         [&](NodeId row) { return values[row]; });
}

/// The rows of a target's split, and the nodes or edges and the times that they are about.
void list_split(const LoadedData& data, Segments& out) {
  const LoaderRequest& request = data.request;
  const Dataset& part = data.dataset.target(request.target);
  require_training_nodes(part);
  const std::span rows =
      data.segments.as<NodeId>(segment_of(kSplitNames.at(request.split), request.target));
  out.copy("rows", rows);
  std::vector<NodeId> nodes;
  if (request.relation >= 0) {
    const Dataset& edges = data.dataset.table(data.dataset.schema().targets[request.target].table);
    nodes.resize(part.shape.nodes);
    for (std::size_t end = 0; const char* const name : {"sources", "targets"}) {
      load_neighbors(edges.relations[end++], nodes, {});
      pick<NodeId>(name, nodes, rows, out);
    }
  } else if (part.find(arrays::kExampleRows)) {
    nodes.resize(part.shape.nodes);
    load_example_rows(part, nodes, {});
    pick<NodeId>("sources", nodes, rows, out);
  } else {
    out.copy("sources", rows);
  }
  if (const InputFile* const file = part.find(arrays::kRowTimes); file && request.timed) {
    std::vector<Time> times(part.shape.nodes);
    read_times(*file, 0, times);
    pick<Time>("times", times, rows, out);
  }
}

void list_held_out(const LoadedData& data, Segments& out) {
  const std::span links = data.segments.as<Link>(segment_of(
      data.request.split == kValidSplit ? "valid_links" : "test_links", data.request.relation));
  std::ranges::transform(links, out.create<NodeId>("sources", links.size()).begin(), &Link::source);
  std::ranges::transform(links, out.create<NodeId>("targets", links.size()).begin(),
                         [&](Link link) { return link.target - data.topology.link_shift(); });
}

/// The relation's edges, or with times those of the split's period, oldest first. Without times
/// they are mixed: a batch with all of a node's edges would hide them all, and so show which are
/// true.
void list_edges(const LoadedData& data, Segments& out) {
  const LoaderRequest& request = data.request;
  const Graph graph = data.graphs()[request.relation];
  std::array<Time, 4> ends{kAlways, kLatestTime};
  std::size_t period = 0;
  if (request.timed) {
    const Timing timing = link_periods(data.dataset, request.relation);
    if (request.split >= 0) {
      ends = {kAlways, timing.training_end, timing.validation_end, kLatestTime};
      period = request.split;
    }
  }
  const auto is_in = [&](Time time) {
    return time > ends.at(period) && time <= ends.at(period + 1);
  };
  std::vector<EdgeOffset> edges;  // With times, those of the period.
  for (EdgeOffset edge = 0; edge < graph.times.size() && request.timed; ++edge) {
    if (is_in(graph.times[edge])) edges.push_back(edge);
  }
  std::ranges::stable_sort(edges, {}, [&](EdgeOffset edge) { return graph.times[edge]; });
  const std::uint64_t count = request.timed ? edges.size() : graph.neighbors.size();
  const Permutation mixed(count, Random(0, Purpose::kShuffle));
  const std::span edge_rows = data.segments.as<NodeId>(segment_of("edge_rows", request.relation));
  const std::span sources = out.create<NodeId>("sources", count);
  const std::span targets = out.create<NodeId>("targets", count);
  const std::span times = request.timed ? out.create<Time>("times", count) : std::span<Time>();
  const std::span rows = request.split < 0 && !edge_rows.empty() ? out.create<NodeId>("rows", count)
                                                                 : std::span<NodeId>();
  for_each_chunk(count, 1 << 16, {}, [&](std::uint64_t first, std::uint64_t size) {
    for (std::uint64_t place = first; place < first + size; ++place) {
      const EdgeOffset edge = request.timed ? edges[place] : mixed[place];
      sources[place] = graph.neighbors[edge];
      targets[place] = std::ranges::upper_bound(graph.offsets, edge) - graph.offsets.begin() - 1;
      if (request.timed) times[place] = graph.times[edge];
      if (!rows.empty()) rows[place] = edge_rows[edge];
    }
  });
}

/// Orders the nodes at one end of the links by their times, so that those that exist at any time
/// come first. The sums of their weights, if any, follow that order.
void order_by_arrival(LoadedData& data, HostShare& share, const std::string& side,
                      std::size_t table) {
  const std::span arrivals = data.segments.as<Time>(segment_of("times", table));
  if (arrivals.empty()) return;
  const std::string name = segment_of("by_arrival", table);
  if (!data.segments.has(name)) {
    share.get(fmt::format("{} {}", identity_of(data.dataset), name), data.segments,
              [&](Segments& out) {
                const std::span order = out.create<NodeId>(name, arrivals.size());
                std::iota(order.begin(), order.end(), 0);
                std::ranges::stable_sort(order, {}, [&](NodeId node) { return arrivals[node]; });
              });
  }
  const std::span sums = data.segments.as<double>(side);
  if (sums.empty()) return;
  const std::span ordered = data.segments.create<double>("ordered " + side, sums.size());
  double sum = 0;
  for (std::size_t i = 0; const NodeId node : data.segments.as<NodeId>(name))
    ordered[i++] = sum += sums[node] - (node > 0 ? sums[node - 1] : 0);
}

void refuse_unborn_seeds(const LoadedData& data) {
  const std::span arrivals = data.segments.as<Time>(segment_of("times", data.request.table));
  const std::span nodes = data.segments.as<NodeId>("sources");
  const std::span times = data.segments.as<Time>("times");
  for (std::size_t i = 0; i < times.size() && !arrivals.empty(); ++i) {
    const std::uint64_t node = nodes.empty() ? i : nodes[i];
    if (arrivals[node] > times[i])
      fail(Kind::kInvalid,
           "input_time[{}] is {}, and node {} exists only from {}, so its own row would be from "
           "the future. Give it a later time, or leave it out.",
           i, times[i], node, arrivals[node]);
  }
}

/// Nodes that came without a time have their own, if their table has any.
void add_own_times(LoadedData& data) {
  const std::span times = data.segments.as<Time>(segment_of("times", data.request.table));
  if (!data.request.timed || times.empty() || data.segments.has("times")) return;
  if (data.segments.has("sources")) {
    pick("times", times, data.segments.as<NodeId>("sources"), data.segments);
  } else {
    data.segments.copy("times", times);
  }
}

}  // namespace

void load_examples(LoadedData& data, HostShare& share) {
  const LoaderRequest& request = data.request;
  const std::string identity = identity_of(data.dataset);
  std::vector<int> targets = request.node_targets;
  if (request.target >= 0 && std::ranges::count(targets, request.target) == 0)
    targets.push_back(request.target);
  for (const int target : targets) {
    share.get(fmt::format("{} target {}", identity, target), data.segments,
              [&](Segments& out) { load_target(data.dataset.target(target), target, out); });
  }
  const auto list = [&](Segments& out) {
    if (request.split >= 0 && request.target >= 0) {
      list_split(data, out);
    } else if (data.holds_out() && request.split != kTrainSplit) {
      list_held_out(data, out);
    } else {
      list_edges(data, out);
    }
  };
  if (!data.segments.has("sources") && (request.split >= 0 || request.relation >= 0))
    share.get(fmt::format("{} examples {} {} {} {}", identity, request.relation, request.target,
                          request.split, request.timed),
              data.segments, list);
  if (request.relation < 0) {
    if (request.split < 0) refuse_unborn_seeds(data);
    add_own_times(data);
  } else if (request.timed && request.negatives > 0) {
    order_by_arrival(data, share, "source_sums", data.topology.seeds.front());
    order_by_arrival(data, share, "target_sums", data.topology.seeds.back());
  }
}

}  // namespace millrace

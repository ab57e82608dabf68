#include <fmt/ranges.h>

#include "engine/dataset/contents.h"
#include "engine/dataset/held_out.h"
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

/// The relation's edges, or with times those of the split's period.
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
  const std::uint64_t count =
      request.timed ? std::ranges::count_if(graph.times, is_in) : graph.neighbors.size();
  const std::span sources = out.create<NodeId>("sources", count);
  const std::span targets = out.create<NodeId>("targets", count);
  const std::span times = request.timed ? out.create<Time>("times", count) : std::span<Time>();
  std::uint64_t next = 0;
  for (std::uint64_t node = 0; node < graph.nodes(); ++node) {
    for (EdgeOffset edge = graph.offsets[node]; edge < graph.offsets[node + 1]; ++edge) {
      if (request.timed && !is_in(graph.times[edge])) continue;
      if (request.timed) times[next] = graph.times[edge];
      sources[next] = graph.neighbors[edge];
      targets[next++] = static_cast<NodeId>(node);
    }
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
  if (request.relation < 0) add_own_times(data);
}

}  // namespace millrace

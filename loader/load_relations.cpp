#include <ranges>

#include "engine/dataset/contents.h"
#include "engine/dataset/held_out.h"
#include "engine/dataset/weights.h"
#include "job/config.h"
#include "loader/loaded_data.h"

namespace millrace {
namespace {

/// Edges that do not fit are mapped, if the graph stays `whole`. Any other loses its times.
OwnGraph read_relation(const Dataset& part, std::size_t r, bool whole, Segments& out) {
  const std::uint64_t edges = part.shape.edges;
  OwnGraph graph{out.create<EdgeOffset>(segment_of("offsets", r), part.shape.nodes + 1), {}};
  load_offsets(part, graph.offsets, {});
  if (whole && !fits_easily(edges * sizeof(NodeId))) {
    out.adopt(segment_of("neighbors", r), reopen(part.neighbors()));
  } else {
    graph.neighbors = out.create<NodeId>(segment_of("neighbors", r), edges);
  }
  load_neighbors(part, graph.neighbors, {});
  if (const InputFile* const file = part.find(arrays::kWeights)) {
    graph.weights = out.create<float>(segment_of("weights", r), edges);
    file->read(0, graph.weights);
  }
  if (part.find(arrays::kEdgeRows)) {
    graph.edge_rows = out.create<std::uint32_t>(segment_of("edge_rows", r), edges);
    load_edge_rows(part, graph.edge_rows, {});
  }
  if (whole && part.find(arrays::kEdgeTimes))
    load_edge_times(part, graph.offsets, out.create<Time>(segment_of("edge_times", r), edges), {});
  return graph;
}

/// Takes out the links that `millrace train --task link` validates and tests on by default.
void hold_out(const LoadedData& data, std::uint32_t r, OwnGraph graph, Segments& out) {
  const Topology& topology = data.topology;
  const Dataset& links = data.dataset.relation(data.request.relation);
  const NodeId shift = topology.link_shift();
  std::vector<std::uint32_t> keys(shift + links.shape.nodes);
  for (const std::uint32_t table : topology.seeds)
    load_node_keys(data.dataset.table(table), std::span(keys).subspan(topology.link_shift(table)),
                   {});
  const HeldOut listed = load_listed_links(links, shift);
  const JobConfig usual;
  Shares shares = usual.edge_split;
  for (const Split split : {kValidSplit, kTestSplit}) {
    if (links.shape.listed_links.at(split - 1) > 0) shares.at(split) = 0;
  }
  SettledLinks settled;
  for (const Link link : listed | std::views::join)
    settled.listed.push_back(pair_key(link.source, link.target));
  std::ranges::sort(settled.listed);
  graph.source_shift = topology.link_shift(topology.relations[r].source);
  graph.target_shift = topology.link_shift(topology.relations[r].target);
  HeldOut held = hold_out_edges(shares, usual.seed, keys, graph, {}, settled);
  if (r != topology.links) return;
  for (std::size_t split = 0; const char* const name : {"valid_links", "test_links"}) {
    std::ranges::copy(listed.at(split), std::back_inserter(held.at(split)));
    out.copy(segment_of(name, r), held.at(split++));
  }
}

}  // namespace

void load_relations(LoadedData& data, HostShare& share) {
  const std::string identity = identity_of(data.dataset);
  for (std::uint32_t r = 0; r < data.topology.relations.size(); ++r) {
    if (data.skips(r)) continue;
    const Dataset& part = data.dataset.relation(r);
    const bool is_cut = data.holds_out() && data.topology.has_links(r);
    const std::string key =
        fmt::format("{} relation {} {}", identity, r, is_cut ? data.request.relation : -1);
    share.get(key, data.segments, [&](Segments& out) {
      const OwnGraph graph = read_relation(part, r, !is_cut, out);
      if (is_cut) hold_out(data, r, graph, out);
    });
    if (!data.request.weighted || !has_drawable_weights(part)) continue;
    share.get(key + " sums", data.segments, [&](Segments& out) {
      const std::span offsets = data.segments.as<EdgeOffset>(segment_of("offsets", r));
      const std::span bits = data.segments.as<std::uint32_t>(segment_of("weights", r));
      for (const float weight : data.segments.as<float>(segment_of("weights", r))) {
        if (!std::isfinite(weight) || weight < 0)
          fail(Kind::kInvalid, "{} has the weight {}, and no draw can go by that.",
               part.find(arrays::kWeights)->path().native(), weight);
      }
      const std::span sums = out.create<std::uint32_t>(segment_of("weight_sums", r), bits.size());
      std::ranges::copy(bits, sums.begin());
      sum_weights(offsets, sums, {});
    });
  }
}

}  // namespace millrace

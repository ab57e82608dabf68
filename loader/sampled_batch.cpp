#include "loader/sampled_batch.h"

#include <cmath>
#include <cstring>

#include "base/text.h"
#include "engine/sampling/batch.h"
#include "engine/sampling/methods.h"
#include "loader/epoch_order.h"

namespace millrace {
namespace {

/// A slot has an error's text, which is empty if there is none, and then these arrays. Each follows
/// its length.
void for_each_array(auto& examples, auto& subgraph, const auto& visit) {
  const auto visit_all = [&](auto&... arrays) { (visit(arrays), ...); };
  visit_all(examples.places, examples.ends, examples.times);
  for (auto& nodes : subgraph.tables) visit_all(nodes.ids, nodes.seeds, nodes.per_hop);
  for (auto& edges : subgraph.relations)
    visit_all(edges.offsets, edges.sources, edges.positions, edges.per_hop);
}

void pack(const auto& array, std::span<std::byte>& room) {
  const std::uint64_t count = array.size();
  const std::span bytes = std::as_bytes(std::span(array));
  if (sizeof(count) + bytes.size() > room.size())
    fail(Kind::kInvalid,
         "a batch takes over {} without its features, which is the limit. Lower batch_size or "
         "num_neighbors.",
         human_bytes(kMaxBatchBytes));
  std::memcpy(room.data(), &count, sizeof(count));
  std::ranges::copy(bytes, room.data() + sizeof(count));
  room = room.subspan(sizeof(count) + bytes.size());
}

void unpack(auto& array, std::span<const std::byte>& rest) {
  std::uint64_t count = 0;
  std::memcpy(&count, rest.data(), sizeof(count));
  array.resize(count);
  const std::span bytes = std::as_writable_bytes(std::span(array));
  std::copy_n(rest.data() + sizeof(count), bytes.size(), bytes.data());
  rest = rest.subspan(sizeof(count) + bytes.size());
}

const SamplerType* method_of(const LoaderRequest& request) {
  if (request.recent) return &kRecent;
  if (request.weighted && request.replace) return &kWeightedReplace;
  if (request.weighted) return &kWeighted;
  if (request.replace) return &kUniformReplace;
  return &kUniform;
}

bool has_edge_values(const LoadedData& data) {
  return std::ranges::any_of(data.segments.files(), [](const auto& entry) {
    return entry.first.starts_with("edge_") || entry.first.starts_with("weights");
  });
}

}  // namespace

void SampledBatch::read(std::span<const std::byte> slot, const Topology& topology) {
  std::string error;
  unpack(error, slot);
  if (!error.empty()) throw Error(Kind::kInvalid, error);
  subgraph.tables.resize(topology.tables.size());
  subgraph.relations.resize(topology.relations.size());
  for_each_array(examples, subgraph, [&](auto& array) { unpack(array, slot); });
}

std::uint64_t most_batch_bytes(const LoadedData& data) {
  const LoaderRequest& request = data.request;
  if (request.induced) return kMaxBatchBytes;
  const auto pairs = static_cast<std::uint64_t>(std::ceil(request.negatives)) + 1;
  std::uint64_t added = capped_product({request.batch_size, 2, pairs});
  std::uint64_t nodes = added;
  for (std::size_t hop = 0; hop < request.hops; ++hop) {
    std::uint64_t each = 0;
    for (const std::vector<std::int32_t>& fanout : request.fanouts)
      each += fanout.empty() ? 0 : static_cast<std::uint32_t>(fanout[hop]);
    added = capped_product({added, each});
    nodes += added;
  }
  // A node comes with one edge, and has an offset in each relation.
  const std::uint64_t node_bytes = 32 + request.fanouts.size() * sizeof(std::uint32_t);
  return std::min(kMaxBatchBytes, kMiB + capped_product({nodes, node_bytes}));
}

BatchSampler::BatchSampler(const LoadedData& data)
    : data_(&data),
      sampler_(data.graphs(),
               {.fanout = Fanout(data.request.hops),
                .method = method_of(data.request),
                .values = EdgeValues::kNone,
                .topology = data.topology},
               {data.request.disjoint, data.request.induced, has_edge_values(data)}),
      sources_(data.segments.as<NodeId>("sources")),
      targets_(data.segments.as<NodeId>("targets")),
      times_(data.segments.as<Time>("times")) {}

void BatchSampler::write(std::uint64_t epoch, std::uint64_t index, std::span<std::byte> slot) {
  const LoaderRequest& request = data_->request;
  const auto random = [&](Purpose purpose) {
    return Random(request.seed, purpose).at(epoch).at(index).at(request.rank);
  };
  try {
    examples_ = {EpochOrder(request, data_->examples()).places(epoch, index), {}, {}};
    sampler_.clear();
    std::vector<std::uint64_t> hidden;
    if (request.relation < 0) {
      seed_nodes();
    } else {
      hidden = seed_links(random(Purpose::kNegatives));
    }
    std::span room = slot;
    pack(std::string(), room);
    for_each_array(examples_, sampler_.sample(random(Purpose::kNeighbors), hidden),
                   [&](const auto& array) { pack(array, room); });
  } catch (...) {
    pack(std::string(current_error().what()), slot);
  }
}

Time BatchSampler::time_of(std::uint64_t place) const {
  return times_.empty() ? data_->dataset.schema().times.value_or(TimeSpan()).last : times_[place];
}

void BatchSampler::seed_nodes() {
  for (const std::uint64_t place : examples_.places) {
    sampler_.add_seed(data_->request.table,
                      sources_.empty() ? static_cast<NodeId>(place) : sources_[place],
                      time_of(place));
    if (data_->request.timed) examples_.times.push_back(time_of(place));
  }
}

/// Each false end takes the time of a true one, in turn, and is a node that exists by then.
void BatchSampler::add_false_ends(const char* side, Random random, std::vector<End>& ends) const {
  const std::size_t links = ends.size();
  const std::uint32_t table = ends[0].table;
  const Segments& segments = data_->segments;
  const std::span arrivals = segments.as<Time>(segment_of("times", table));
  const std::span order = segments.as<NodeId>(segment_of("by_arrival", table));
  const std::span sums = segments.as<double>(std::string(order.empty() ? "" : "ordered ") + side);
  const auto count =
      static_cast<std::size_t>(std::ceil(static_cast<double>(links) * data_->request.negatives));
  for (std::size_t i = 0; i < count; ++i) {
    ends.push_back(ends[i % links]);
    End& end = ends.back();
    const auto later =
        std::ranges::upper_bound(order, end.time, {}, [&](NodeId node) { return arrivals[node]; });
    const auto nodes = static_cast<NodeId>(order.empty() ? data_->topology.tables[table].rows
                                                         : later - order.begin());
    // With none to draw from, the true end stands.
    if (nodes == 0 || (!sums.empty() && sums[nodes - 1] == 0)) continue;
    const Random draw = random.at(i);
    NodeId place = draw.below(nodes);
    if (!sums.empty()) {
      const double share = (draw.bits32() + double{draw.at(0).unit()}) * 0x1p-32;
      place =
          std::ranges::upper_bound(sums.first(nodes - 1), share * sums[nodes - 1]) - sums.begin();
    }
    end.node = order.empty() ? place : order[place];
  }
}

std::vector<std::uint64_t> BatchSampler::seed_links(Random random) {
  const LoaderRequest& request = data_->request;
  const Topology& topology = data_->topology;
  std::vector<End> ends;
  std::vector<End> targets;
  std::vector<std::uint64_t> hidden;
  for (const std::uint64_t place : examples_.places) {
    ends.push_back({topology.seeds.front(), sources_[place], time_of(place)});
    targets.push_back({topology.seeds.back(), targets_[place], time_of(place)});
    if (request.hides_edges)
      hidden.push_back(pair_key(sources_[place], targets_[place] + topology.link_shift()));
  }
  std::ranges::sort(hidden);
  if (!request.triplets) add_false_ends("source_sums", random.at(0), ends);
  add_false_ends("target_sums", random.at(1), targets);
  for (std::size_t i = 0; i < ends.size() && request.timed; ++i)
    examples_.times.push_back(ends[i].time);
  ends.insert(ends.end(), targets.begin(), targets.end());

  // Unless each has nodes of its own, the seeds are the distinct ends, in rising order.
  std::map<std::pair<std::uint32_t, NodeId>, std::uint32_t> places;
  for (std::size_t i = 0; i < ends.size() && !request.disjoint; ++i)
    places[{ends[i].table, ends[i].node}];
  for (auto& [seed, place] : places) place = sampler_.add_seed(seed.first, seed.second, 0);
  for (const auto [table, node, time] : ends)
    examples_.ends.push_back(request.disjoint ? sampler_.add_seed(table, node, time)
                                              : places[{table, node}]);
  return hidden;
}

}  // namespace millrace

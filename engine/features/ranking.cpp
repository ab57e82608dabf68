#include "engine/features/ranking.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <numeric>
#include <vector>

#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace millrace {
namespace {

constexpr std::uint64_t kChunk = 1 << 16;

void count_each(std::span<const NodeId> nodes, std::span<std::uint32_t> counts) {
  constexpr std::size_t kAhead = 16;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (i + kAhead < nodes.size()) __builtin_prefetch(&counts[nodes[i + kAhead]], 1);
    std::atomic_ref(counts[nodes[i]]).fetch_add(1, std::memory_order_relaxed);
  }
}

/// Turns counts into ranks, in place. Equal counts go by the edges that lead to the node, since
/// most nodes are seen once or never. It is a counting sort on the top 20 bits of a float.
void rank_by_count(const RankingInput& input, const Ranks& ranks) {
  constexpr std::uint32_t kLevels = 1 << 20;
  for (std::size_t table = 0; table < ranks.size(); ++table) {
    const std::span counts = ranks[table];
    std::vector<const EdgeOffset*> incoming;
    for (std::size_t r = 0; r < input.graphs.size(); ++r) {
      if (input.topology.relations[r].target == table)
        incoming.push_back(input.graphs[r].offsets.data());
    }
    std::vector<std::uint32_t> next(kLevels);
    for (std::size_t node = 0; node < counts.size(); ++node) {
      float degree = 0;
      for (const EdgeOffset* const offsets : incoming)
        degree += static_cast<float>(offsets[node + 1] - offsets[node]);
      const float heat = static_cast<float>(counts[node]) + degree / (degree + 64);
      counts[node] = kLevels - 1 - (std::bit_cast<std::uint32_t>(heat) >> 11);
      ++next[counts[node]];
    }
    std::exclusive_scan(next.begin(), next.end(), next.begin(), 0U);
    for (std::uint32_t& level : counts) level = next[level]++;
  }
}

void by_presampling(const RankingInput& input, const Ranks& ranks) {
  input.presample([&](const Batch& batch) {
    for (const auto& [table, rows] : batch.feature_rows()) count_each(rows, ranks[table]);
  });
  rank_by_count(input, ranks);
}

/// By out-degree: a node's features are read when it sends along an edge.
void by_degree(const RankingInput& input, const Ranks& ranks) {
  for (std::size_t r = 0; r < input.graphs.size(); ++r) {
    const std::span<const NodeId> senders = input.graphs[r].neighbors;
    for_each_chunk(
        senders.size(), kChunk, input.stop, [&](std::uint64_t first, std::uint64_t count) {
          count_each(senders.subspan(first, count), ranks[input.topology.relations[r].source]);
        });
  }
  rank_by_count(input, ranks);
}

void at_random(const RankingInput& input, const Ranks& ranks) {
  for (const std::span<std::uint32_t> table : ranks) {
    const Permutation order(table.size(), Random(input.seed, Purpose::kCache));
    for_each_chunk(table.size(), kChunk, input.stop, [&](std::uint64_t first, std::uint64_t count) {
      for (std::uint64_t node = first; node < first + count; ++node) table[node] = order[node];
    });
  }
}

Path ranking_path(const Path& dataset, std::string_view policy) {
  return dataset / fmt::format("cache_by_{}.bin", policy);
}

}  // namespace

const std::array<CachePolicy, 6> kCachePolicies{{{"pre_sample", by_presampling},
                                                 {"degree", by_degree},
                                                 {"random", at_random},
                                                 {"heuristic", nullptr},
                                                 {"degree_hop", nullptr},
                                                 {"fake_optimal", nullptr}}};

std::optional<InputFile> open_ranking(const Dataset& dataset, const CachePolicy& policy) {
  const Path path = ranking_path(dataset.folder, policy.name);
  const std::uint64_t nodes = dataset.shape.nodes;
  if (dataset.typed() || !entry_exists(path)) {
    if (policy.rank) return std::nullopt;
    fail(Kind::kInvalid,
         "--cache-policy {} needs {}, which GNNLab's tools write for a graph without types. "
         "Without it, use pre_sample, "
         "degree or random.",
         policy.name, path.native());
  }
  InputFile file(path, dataset.root);
  if (file.size() != nodes * sizeof(NodeId)) {
    fail(
        Kind::kInvalid,
        "{} has {}, and a ranking of {} takes {}: a 32-bit id for each.\n"
        "It may be another graph's. Without it, Millrace can rank by pre_sample, degree or random.",
        path.native(), counted(file.size(), "byte"), counted(nodes, "node"),
        commas(nodes * sizeof(NodeId)));
  }
  return file;
}

void read_ranking(const InputFile& file, std::span<std::uint32_t> ranks,
                  const std::stop_token& stop) {
  // Ranks count from 1 until the end, so that 0 marks a node not yet listed.
  std::vector<NodeId> ids;
  for (std::uint64_t first = 0; first < ranks.size(); first += kChunk) {
    check_stop(stop);
    ids.resize(std::min(kChunk, ranks.size() - first));
    file.read(first, std::span(ids));
    for (std::uint64_t place = first; const NodeId id : ids) {
      if (id >= ranks.size() || ranks[id] != 0) {
        fail(Kind::kInvalid,
             "{} has the id {} at position {} (counting from 0), and {}.\n"
             "It must list each node once. Without it, Millrace can rank by pre_sample, degree or "
             "random.",
             file.path().native(), commas(id), commas(place),
             id >= ranks.size() ? "the graph has " + counted(ranks.size(), "node")
                                : "also at " + commas(ranks[id] - 1));
      }
      ranks[id] = ++place;
    }
  }
  for (std::uint32_t& rank : ranks) --rank;
}

void check_rankings(const Dataset& dataset, const std::stop_token& stop) {
  for (const CachePolicy& policy : kCachePolicies) {
    if (!entry_exists(ranking_path(dataset.folder, policy.name))) continue;
    std::vector<std::uint32_t> ranks(dataset.shape.nodes);
    if (const auto file = open_ranking(dataset, policy)) read_ranking(*file, ranks, stop);
  }
}

}  // namespace millrace

#include "engine/dataset/contents.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/parallel.h"
#include "base/text.h"

namespace millrace {
namespace {

constexpr std::uint64_t kValuesPerChunk = 1 << 16;

void check_ids(std::span<const NodeId> ids, std::uint64_t first, std::uint64_t nodes,
               const InputFile& file) {
  // A loop with no exit vectorises; the search runs only once something is known to be wrong.
  const auto limit = static_cast<NodeId>(nodes);
  NodeId any_wrong = 0;
  for (const NodeId id : ids) any_wrong |= static_cast<NodeId>(id >= limit);
  if (any_wrong == 0) return;

  const auto wrong = std::ranges::find_if(ids, [&](NodeId id) { return id >= limit; });
  std::string cause =
      "Ids must be renumbered from 0 without gaps, and saved as little-endian 32-bit integers.";
  if (*wrong == nodes) {
    cause = "The ids probably count from 1: subtract 1 from each.";
  } else if (const auto negative = static_cast<std::int32_t>(*wrong);
             negative < 0 && negative >= -100) {
    cause = fmt::format("As a signed number that is {}: remove the padding.", negative);
  }
  fail(Kind::kInvalid,
       "{} holds node id {} at position {}, but meta.txt says NUM_NODE {}, so ids run from 0 to "
       "{}.\n{}",
       file.path().native(), commas(*wrong), commas(first + (wrong - ids.begin())), commas(nodes),
       commas(nodes - 1), cause);
}

void load_ids(const InputFile& file, std::uint64_t nodes, std::span<NodeId> out,
              const std::stop_token& stop) {
  const std::uint64_t total = file.size() / sizeof(NodeId);
  for_each_chunk(total, kValuesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    std::vector<NodeId> scratch(out.empty() ? count : 0);
    const std::span<NodeId> ids = out.empty() ? std::span(scratch) : out.subspan(first, count);
    file.read(first, ids);
    check_ids(ids, first, nodes, file);
  });
}

void check_offsets(const Path& path, std::span<const EdgeOffset> offsets, std::uint64_t most) {
  if (offsets[0] != 0) {
    fail(Kind::kInvalid, "{} starts at offset {}, and must start at 0.\n{}", path.native(),
         commas(offsets[0]),
         offsets[0] == 1 ? "The offsets probably count from 1: subtract 1 from each."
                         : "It should hold 0 and then the running sum of the nodes' degrees.");
  }
  for (std::size_t i = 1; i < offsets.size(); ++i) {
    if (offsets[i] < offsets[i - 1]) {
      fail(Kind::kInvalid,
           "{} falls from {} to {} at position {}, and offsets can only rise.\n"
           "It is damaged, or is not the running sum of the nodes' degrees.",
           path.native(), commas(offsets[i - 1]), commas(offsets[i]), commas(i));
    }
    if (offsets[i] - offsets[i - 1] > most) {
      fail(Kind::kInvalid, "{} gives node {} {}, and the limit is {}. It is probably damaged.",
           path.native(), commas(i - 1), counted(offsets[i] - offsets[i - 1], "neighbour"),
           commas(most));
    }
  }
}

/// Warns of evaluation nodes that are also trained on.
void note_leaks(std::span<const NodeId> seeds, std::uint64_t nodes, LoadedSplits& loaded) {
  std::vector<bool> trained(nodes);
  for (const NodeId id : seeds.first(loaded.sizes[kTrainSplit])) trained[id] = true;
  seeds = seeds.subspan(loaded.sizes[kTrainSplit]);
  for (const Split split : {kValidSplit, kTestSplit}) {
    const std::uint64_t size = loaded.sizes.at(split);
    const auto shared =
        std::ranges::count_if(seeds.first(size), [&](NodeId id) { return trained[id]; });
    if (shared > 0) {
      loaded.warnings.push_back(
          fmt::format("{} shares {} with train_set.bin, so its accuracy will read too high.",
                      kSplitFiles.at(split), counted(shared, "node")));
    }
    seeds = seeds.subspan(size);
  }
}

}  // namespace

void load_offsets(const Dataset& dataset, std::span<EdgeOffset> out, const std::stop_token& stop) {
  if (dataset.is_end) {
    std::iota(out.begin(), out.end(), 0);
    return;
  }
  for_each_chunk(out.size(), kValuesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    if (dataset.wide_offsets()) {
      dataset.offsets().read(first, out.subspan(first, count));
    } else {
      std::vector<std::uint32_t> narrow(count);
      dataset.offsets().read(first, std::span(narrow));
      std::ranges::copy(narrow, out.subspan(first).begin());
    }
  });
  check_offsets(dataset.offsets().path(), out, std::min(dataset.manifest.max_degree, kMaxNodes));
}

void load_neighbors(const Dataset& dataset, std::span<NodeId> out, const std::stop_token& stop) {
  const DatasetShape& shape = dataset.shape;
  load_ids(dataset.neighbors(), shape.sources > 0 ? shape.sources : shape.nodes, out, stop);
}

void load_edge_rows(const Dataset& dataset, std::span<std::uint32_t> out,
                    const std::stop_token& stop) {
  load_ids(*dataset.find(arrays::kEdgeRows), dataset.shape.edge_rows, out, stop);
}

void load_example_rows(const Dataset& dataset, std::span<NodeId> out, const std::stop_token& stop) {
  load_ids(*dataset.find(arrays::kExampleRows), dataset.shape.sources, out, stop);
}

void read_times(const InputFile& file, std::uint64_t first, std::span<Time> out) {
  file.read(first, out);
  const auto wrong = std::ranges::find_if(
      out, [](Time time) { return time < -kLatestTime || time > kLatestTime; });
  if (wrong != out.end())
    fail(Kind::kInvalid,
         "{} holds {} at position {}, which is no time. It is damaged: import it again.",
         file.path().native(), *wrong, commas(first + (wrong - out.begin())));
}

void load_edge_times(const Dataset& dataset, std::span<const EdgeOffset> offsets,
                     std::span<Time> out, const std::stop_token& stop) {
  const InputFile& file = *dataset.find(arrays::kEdgeTimes);
  for_each_chunk(out.size(), kValuesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
    read_times(file, first, out.subspan(first, count));
  });
  for_each_chunk(
      offsets.size() - 1, kValuesPerChunk, stop, [&](std::uint64_t first, std::uint64_t count) {
        for (std::uint64_t node = first; node < first + count; ++node) {
          if (!std::ranges::is_sorted(
                  out.subspan(offsets[node], offsets[node + 1] - offsets[node])))
            fail(Kind::kInvalid,
                 "the times of node {} do not rise in {}. It is damaged: import it again.",
                 commas(node), file.path().native());
        }
      });
}

LoadedSplits load_splits(const Dataset& dataset, std::span<const Label> labels,
                         std::span<NodeId> out, const std::stop_token& stop) {
  require_training_nodes(dataset);
  LoadedSplits loaded;
  std::span<NodeId> rest = out;
  for (const Split split : kSplits) {
    const InputFile* const file = dataset.split(split);
    if (!file) continue;
    const std::span<NodeId> ids = rest.first(dataset.shape.splits.at(split));
    load_ids(*file, dataset.shape.nodes, ids, stop);
    if (ids.size() == dataset.shape.nodes && ids.size() > 2 && std::ranges::max(ids) <= 1) {
      fail(Kind::kInvalid,
           "{} holds a 0 or a 1 for each of the {}, so it is a mask and not a list of ids.\nSave "
           "numpy.flatnonzero(mask) instead, and give its length in meta.txt.",
           file->path().native(), counted(ids.size(), "node"));
    }
    const std::uint64_t dropped =
        std::ranges::remove_if(ids, [&](NodeId id) { return labels[id] == kUnlabelled; }).size();
    if (split == kTrainSplit && dropped == ids.size()) {
      fail(Kind::kInvalid,
           "{} has no label for any of the {} in {}, so there is nothing to learn.\n"
           "Are both indexed by the same node ids?",
           dataset.shape.has_targets() ? "targets.bin" : "label.bin", counted(ids.size(), "node"),
           file->path().native());
    }
    if (dropped > 0) {
      loaded.warnings.push_back(
          fmt::format("{} lists {} among its {}; those are left out.", kSplitFiles.at(split),
                      counted(dropped, "unlabelled node"), commas(ids.size())));
    }
    loaded.sizes.at(split) = ids.size() - dropped;
    rest = rest.subspan(ids.size() - dropped);
  }
  if (dataset.has_labels()) note_leaks(out, dataset.shape.nodes, loaded);
  return loaded;
}

void count_repeats(const Dataset& dataset, const Dataset& relation, DatasetShape& shape) {
  const auto degree_of = [&]<class Offset>(NodeId node, std::array<Offset, 2> ends) {
    relation.offsets().read(node, std::span<Offset>(ends));
    return std::min<std::uint64_t>(ends[1] - ends[0], relation.shape.edges);
  };
  for (const Split split : kSplits) {
    const InputFile* const file = dataset.split(split);
    if (!file) continue;
    std::vector<NodeId> ids(dataset.shape.splits.at(split));
    file->read(0, std::span(ids));
    std::ranges::sort(ids);
    std::uint64_t edges = 0;
    for (auto id = ids.begin();
         (id = std::adjacent_find(id, ids.end())) != ids.end() && *id < shape.nodes;) {
      const std::uint64_t degree = relation.wide_offsets()
                                       ? degree_of(*id, std::array<std::uint64_t, 2>())
                                       : degree_of(*id, std::array<std::uint32_t, 2>());
      const auto end = std::upper_bound(id, ids.end(), *id);
      edges = std::min(edges + capped_product({degree, static_cast<std::uint64_t>(end - id - 1)}),
                       kMaxEdges);
      shape.repeated_degree = std::max(shape.repeated_degree, degree);
      id = end;
    }
    shape.repeated_edges = std::max(shape.repeated_edges, edges);
  }
}

void require_training_nodes(const Dataset& dataset) {
  if (dataset.shape.splits[kTrainSplit] > 0) return;
  fail(Kind::kInvalid,
       "{} has no training nodes. Save their 32-bit ids in train_set.bin, and give their number "
       "as NUM_TRAIN_SET in meta.txt.",
       dataset.folder.native());
}

}  // namespace millrace

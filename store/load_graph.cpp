#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/held_out.h"
#include "store/examples.h"
#include "store/job_loader.h"

namespace millrace {

void JobLoader::graph() {
  for (const JobArray& array : arrays_for(*config_, job_->shared.shape, ArraySpec::kGraph)) {
    const Dataset& part = *parts_.relations[array.relation];
    if (array.spec != &arrays::kNeighbors || !plan_->graph_mapped) {
      share(array, part, job_->shared.map_relation(array.relation));
      continue;
    }
    get(array.name, [&] {
      load_neighbors(part, {}, stop_);
      return Contents{share_file(part.neighbors()), 0, {}};
    });
    job_->shared.stamps[array.name] = part.neighbors().write_stamp_when_opened();
  }
}

/// Takes the same pairs out of every relation that may have them.
HeldOut JobLoader::hold_out(const std::vector<ArraySet>& own) {
  const std::uint32_t links = topology_.links.value_or(0);
  const NodeId shift = topology_.link_shift();
  const std::uint64_t keyed = config_->revision >= 2 ? job_->shared.shape.nodes : 0;
  const Mapping key_memory = create_own(*job_, kNodeKeys, keyed * sizeof(std::uint32_t), stop_);
  const Mapping side_memory = create_own(*job_, kSides, keyed * sizeof(Side), stop_);
  const std::span keys = key_memory.as<std::uint32_t>();
  const std::span sides = side_memory.as<Side>();
  if (keyed > 0) load_node_keys(*parts_.tables[topology_.seeds.back()], keys.subspan(shift), stop_);
  if (shift > 0) {
    load_node_keys(*parts_.tables[topology_.seeds.front()], keys, stop_);
    std::ranges::fill(sides.subspan(shift), Side{1, 0});
  } else if (keyed > 0) {
    find_sides(own[links].graph(), sides, stop_);
  }
  const auto take_out = [&](std::uint32_t r) {
    const ArraySet& from = own[r];
    return hold_out_edges(
        config_->edge_split, inputs_->split_seed, keys,
        {from.as<EdgeOffset>(arrays::kOffsets), from.as<NodeId>(arrays::kNeighbors),
         from.as<float>(arrays::kWeights), from.as<std::uint32_t>(arrays::kEdgeRows),
         topology_.link_shift(topology_.relations[r].source),
         topology_.link_shift(topology_.relations[r].target)},
        stop_);
  };
  for (std::uint32_t r = 0; r < own.size(); ++r) {
    if (r != links && topology_.has_links(r)) take_out(r);
  }
  return take_out(links);
}

void JobLoader::graph_and_held_out() {
  DatasetShape& shape = job_->shared.shape;
  const std::vector used = arrays_for(*config_, shape, ArraySpec::kGraph);
  std::vector<ArraySet> own(topology_.relations.size());
  for (const auto& [spec, name, bytes, relation] : used) {
    const auto memory = std::make_shared<Mapping>(create_own(*job_, name, bytes, stop_));
    own[relation].set(*spec, memory->bytes(), memory);
    own[relation].read(*parts_.relations[relation], *spec, stop_);
  }
  const auto [valid, test] = hold_out(own);
  shape.splits = {own[topology_.links.value_or(0)].graph().neighbors.size(), valid.size(),
                  test.size()};
  if (shape.splits[kTrainSplit] == 0)
    fail(Kind::kInvalid, "--edge-split leaves none of the {} to train on. Raise its first share.",
         counted(shape.edges, "edge"));
  if (valid.empty() && config_->edge_split[kValidSplit] > 0)
    job_->warnings.emplace_back(
        "--edge-split drew no validation edge, so the last weights are saved. Raise its second "
        "share.");
  for (const JobArray& array : used) own[array.relation].derive(*array.spec, stop_);
  const Mapping held = create_own(*job_, arrays::kSplitNodes.name,
                                  (valid.size() + test.size()) * sizeof(Link), stop_);
  std::ranges::copy(test, std::ranges::copy(valid, held.as<Link>().begin()).out);
  const Examples checked(*config_, job_->shared);  // It refuses a graph that has no false pair.
  for (const JobArray& array : used)
    job_->shared.fingerprint[array.name] =
        digest_of(own[array.relation].as<std::byte>(*array.spec), stop_);
}

}  // namespace millrace

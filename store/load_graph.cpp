#include <ranges>
#include "base/text.h"
#include "engine/dataset/contents.h"
#include "engine/dataset/held_out.h"
#include "job/links.h"
#include "job/timing.h"
#include "store/examples.h"
#include "store/job_loader.h"

namespace millrace {
namespace {

/// A model that has learnt most of a log leaves new links only in its test period. Every second one
/// then validates, up to `most`, so that training can still stop at its best epoch.
void share_with_validation(HeldOut& held, std::uint64_t most) {
  auto& [valid, test] = held;
  std::vector<Link> rest;
  for (std::size_t i = 0; i < test.size(); ++i)
    (i % 2 == 1 && valid.size() < most ? valid : rest).push_back(test[i]);
  test = std::move(rest);
}

}  // namespace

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

void JobLoader::key_nodes(const Graph& links) {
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
    find_sides(links, sides, stop_);
  }
}

OwnGraph JobLoader::view_of(const ArraySet& own, std::uint32_t relation) const {
  return {own.as<EdgeOffset>(arrays::kOffsets),
          own.as<NodeId>(arrays::kNeighbors),
          own.as<float>(arrays::kWeights),
          own.as<std::uint32_t>(arrays::kEdgeRows),
          topology_.link_shift(topology_.relations[relation].source),
          topology_.link_shift(topology_.relations[relation].target)};
}

/// Returns the later links.
HeldOut JobLoader::cut_snapshot(const std::vector<ArraySet>& own) {
  const std::uint32_t links = topology_.links.value_or(0);
  const Timing periods = link_timing(*config_, *dataset_, links).timing;
  const auto cut = [&](std::uint32_t r) {
    std::vector<Time> times(own[r].graph().neighbors.size());
    load_edge_times(*parts_.relations[r], own[r].graph().offsets, times, stop_);
    return hold_out_later(times, periods.training_end, periods.validation_end, view_of(own[r], r),
                          stop_);
  };
  if (const std::uint32_t reverse = topology_.relations[links].reverse.value_or(links);
      reverse != links)
    cut(reverse);
  return cut(links);
}

/// Takes the same pairs out of every relation that may have them.
HeldOut JobLoader::hold_out(const std::vector<ArraySet>& own, const Shares& shares,
                            const SettledLinks& settled) {
  const std::uint32_t links = topology_.links.value_or(0);
  const Mapping keys = job_->shared.map(kNodeKeys);
  const auto take_out = [&](std::uint32_t r) {
    return hold_out_edges(shares, inputs_->split_seed, keys.as<std::uint32_t>(), view_of(own[r], r),
                          stop_, settled);
  };
  for (std::uint32_t r = 0; r < own.size(); ++r) {
    if (r != links && topology_.has_links(r)) take_out(r);
  }
  return take_out(links);
}

std::vector<ArraySet> JobLoader::own_graph(const std::vector<JobArray>& used,
                                           std::string_view prefix) {
  std::vector<ArraySet> own(topology_.relations.size());
  for (const auto& [spec, name, bytes, relation] : used) {
    const auto memory =
        std::make_shared<Mapping>(create_own(*job_, std::string(prefix) + name, bytes, stop_));
    own[relation].set(*spec, memory->bytes(), memory);
    own[relation].read(*parts_.relations[relation], *spec, stop_);
  }
  return own;
}

void JobLoader::graph_for_refit() {
  std::vector used = arrays_for(*config_, job_->shared.shape, ArraySpec::kGraph);
  std::erase_if(used, [&](const JobArray& array) { return !topology_.has_links(array.relation); });
  const std::vector whole = own_graph(used, kRefitPrefix);
  hold_out(whole, {1, 0, 0}, {});  // It sorts the rows.
  for (const JobArray& array : used) whole[array.relation].derive(*array.spec, stop_);
}

void JobLoader::warn_of_few_held_out(const HeldOut& held) {
  if (!trained_links_.words.empty()) {
    job_->warnings.push_back(
        fmt::format("only edges that the --init-from model has not trained on are held out: {} to "
                    "validate and {} to test.",
                    commas(held[0].size()), commas(held[1].size())));
  } else if (held[0].empty() && config_->edge_split[kValidSplit] > 0) {
    job_->warnings.emplace_back(config_->snapshot
                                    ? "the validation period has no new pair, so the last weights "
                                      "are saved. Move --valid-from or --test-from."
                                    : "--edge-split drew no validation edge, so the last weights "
                                      "are saved. Raise its second "
                                      "share.");
  }
}

void JobLoader::graph_and_held_out() {
  DatasetShape& shape = job_->shared.shape;
  const std::vector used = arrays_for(*config_, shape, ArraySpec::kGraph);
  const std::vector own = own_graph(used, "");
  const ArraySet& links = own[topology_.links.value_or(0)];
  HeldOut listed =
      config_->snapshot ? cut_snapshot(own) : load_listed_links(*subject_, topology_.link_shift());
  key_nodes(links.graph());
  const Mapping key_memory = job_->shared.map(kNodeKeys);
  const std::size_t in_validation_period = listed[0].size();
  for (std::vector<Link>& some : listed) {
    std::erase_if(some, [&, keys = key_memory.as<std::uint32_t>()](Link link) {
      return !keys.empty() &&
             trained_links_.contains(pair_key(keys[link.source], keys[link.target]));
    });
  }
  if (config_->snapshot && listed[0].size() < in_validation_period / 10)
    share_with_validation(listed, shape.splits[kValidSplit]);
  SettledLinks settled{.trained = trained_links_};
  for (const Link link : listed | std::views::join)
    settled.listed.push_back(pair_key(link.source, link.target));
  std::ranges::sort(settled.listed);
  HeldOut held = hold_out(own, config_->snapshot ? Shares{1, 0, 0} : config_->edge_split, settled);
  for (std::size_t split = 0; split < held.size(); ++split) {
    std::ranges::copy(listed.at(split), std::back_inserter(held.at(split)));
    std::ranges::sort(held.at(split));
  }
  const auto& [valid, test] = held;
  shape.splits = {links.graph().neighbors.size(), valid.size(), test.size()};
  if (shape.splits[kTrainSplit] == 0)
    fail(Kind::kInvalid, "--edge-split leaves none of the {} to train on. Raise its first share.",
         counted(shape.edges, "edge"));
  warn_of_few_held_out(held);
  for (const JobArray& array : used) own[array.relation].derive(*array.spec, stop_);

  const Mapping memory = create_own(*job_, arrays::kSplitNodes.name,
                                    (valid.size() + test.size()) * sizeof(Link), stop_);
  std::ranges::copy(test, std::ranges::copy(valid, memory.as<Link>().begin()).out);
  const Examples checked(*config_, job_->shared);  // It refuses a graph that has no false pair.
  for (const JobArray& array : used)
    job_->shared.fingerprint[array.name] =
        digest_of(own[array.relation].as<std::byte>(*array.spec), stop_);
  if (!settled.listed.empty())
    job_->shared.fingerprint["held-out edges"] = digest_of(memory.bytes(), stop_);
  if (refits_on_all_edges(*config_, shape)) graph_for_refit();
}

}  // namespace millrace

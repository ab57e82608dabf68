#include "engine/sampling/sampling.h"

namespace millrace {

std::vector<HopPlan> Sampling::plan(bool evaluates) const {
  const bool evaluation = evaluates && !eval_fanout.empty();
  std::vector<HopPlan> hops;
  for (const Topology::Stage& stage : topology.stages(layers())) {
    const std::size_t layer = hops.size();
    HopPlan& hop = hops.emplace_back(stage.tables);
    for (const std::uint32_t r : stage.relations) {
      if (topology.is_end(r)) {
        hop.draws.push_back({r, kAllNeighbors, &kUniform});
        continue;
      }
      const Topology::Relation& relation = topology.relations[r];
      // No edge leads to the end of a walk, so that would have no features.
      const bool suits = (!method->weighted || relation.weighted) &&
                         (!method->walks || !relation.edge_table.has_value());
      hop.draws.push_back(
          {r, evaluation ? eval_fanout[layer] : relation.own_fanout(layer).value_or(fanout[layer]),
           suits ? method : &kUniform});
    }
  }
  return hops;
}

}  // namespace millrace

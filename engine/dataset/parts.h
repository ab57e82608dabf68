#pragma once

#include <string>
#include <vector>

#include "engine/dataset/dataset.h"

namespace millrace {

/// The dataset's part for each of a topology's tables and relations.
struct TopologyParts {
  std::vector<const Dataset*> tables;
  std::vector<const Dataset*> relations;
};

/// Finds them by name. Refuses a dataset that lacks one, or in which it joins other types. `owner`
/// is what the message calls the topology's model.
TopologyParts parts_of(const Topology& topology, const Dataset& dataset,
                       const std::string& owner = "the job");

/// All of a typed dataset, with the widths of its features as they are stored. If the seeds are the
/// rows of a table of edges, the relations from their ends come last.
Topology topology_of(const Dataset& dataset, std::uint32_t seeds = 0,
                     const std::optional<Timing>& timing = {});

/// The widest type that a typed dataset stores features in.
FeatureType common_feature_type(const Dataset& dataset);

}  // namespace millrace

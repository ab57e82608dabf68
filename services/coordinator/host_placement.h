#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "services/coordinator/job_placer.h"
#include "services/coordinator/node_link.h"
#include "services/coordinator/policy.h"

namespace millrace {

/// A node agent, as it was when it was asked about a job.
struct SurveyedNode {
  std::shared_ptr<NodeLink> link;
  v1::Survey survey;
};

/// A job's workers on one of its agents.
struct HostPlacement {
  SurveyedNode node;
  JobPlacer placer;
};

/// Places a job on all of `nodes`. Each gets as many trainers as the one with fewest would have, of
/// the first one's kind and threads. Throws the reason if one of them cannot.
std::vector<HostPlacement> place_on_nodes(const std::string& job_id, v1::JobSpec spec,
                                          std::span<const SurveyedNode> nodes);

/// The job as an agent could run it with no other job there. Throws the reason if it could not.
JobPlacer place_alone(const Policy& policy, const std::string& id, const v1::JobSpec& spec,
                      const NodeLink& node, v1::Survey survey);

}  // namespace millrace

#include "services/coordinator/host_placement.h"

#include <algorithm>

#include "services/api/job_spec.h"
#include "services/api/messages.h"

namespace millrace {

std::vector<HostPlacement> place_on_nodes(const std::string& job_id, v1::JobSpec spec,
                                          std::span<const SurveyedNode> nodes) {
  const auto place_on = [&](const SurveyedNode& node) {
    return JobPlacer(job_id, spec, node.link->hello().cores(), node.survey);
  };
  spec.set_hosts(std::ssize(nodes));
  if (nodes.size() > 1) {
    std::int64_t fewest = kMaxWorkers;
    for (const SurveyedNode& node : nodes)
      fewest = std::min(fewest, place_on(node).order().spec().trainers());
    spec.set_trainers(fewest);
    spec = with_same_steps(spec, place_on(nodes.front()).order().spec());
  }
  std::vector<HostPlacement> placements;
  for (const SurveyedNode& node : nodes)
    placements.emplace_back(node, place_on(node)).placer.claim();
  return placements;
}

JobPlacer place_alone(const Policy& policy, const std::string& id, const v1::JobSpec& spec,
                      const NodeLink& node, v1::Survey survey) {
  if (spec.hosts() > 1 && !node.hello().spans_hosts())
    fail(Kind::kInvalid,
         "a job of several --hosts needs nodes that have a --collective-interface.");
  if (!policy.is_private) *survey.mutable_gpus() = as_if_idle(survey.gpus());
  JobPlacer placer(id, spec, node.hello().cores(), survey);
  placer.claim();
  return placer;
}

}  // namespace millrace

#include "services/coordinator/team.h"

#include <algorithm>

#include "services/common/job_spec.h"

namespace millrace {

std::vector<Post> staff_team(const std::string& job_id, v1::JobSpec spec,
                             std::span<const SurveyedNode> nodes) {
  const auto staff = [&](const SurveyedNode& node) {
    return Staffing(job_id, spec, node.link->hello().cores(), node.survey);
  };
  spec.set_hosts(std::ssize(nodes));
  if (nodes.size() > 1) {
    std::int64_t fewest = kMaxWorkers;
    for (const SurveyedNode& node : nodes)
      fewest = std::min(fewest, staff(node).order().spec().trainers());
    spec.set_trainers(fewest);
    spec = with_same_steps(spec, staff(nodes.front()).order().spec());
  }
  std::vector<Post> team;
  for (const SurveyedNode& node : nodes) team.emplace_back(node, staff(node)).staffing.claim();
  return team;
}

}  // namespace millrace

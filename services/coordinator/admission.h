#pragma once

#include <string>

#include "millrace/v1/job_service.pb.h"
#include "services/coordinator/cluster.h"

namespace millrace {

/// Decides which jobs may join the queue: those that keep to the paths that they are allowed, and
/// that some node agent could run. Each call throws the reason for a refusal.
class Admission {
 public:
  Admission(Cluster& cluster, JobTable& jobs, const Artifacts& artifacts)
      : cluster_(&cluster), jobs_(&jobs), artifacts_(&artifacts) {}

  v1::ValidateJobResponse validate(const v1::JobSpec& given) const;

  /// If no agent can be asked, the job is taken, and checked once one can.
  v1::Job submit(const v1::SubmitJobRequest& request) const;

 private:
  struct Fit {
    v1::ValidateJobResponse answer;
    std::string site;  ///< Of the agent that gave it.
  };

  v1::JobSpec confine(const v1::JobSpec& given, const std::string& id) const;
  void take_model_of_job(v1::JobSpec& spec) const;

  /// Throws Error{Kind::kTimeout} unless some agent takes the job, or every one refuses it.
  Fit ask_nodes(const std::string& id, const v1::JobSpec& spec) const;

  Cluster* cluster_;
  JobTable* jobs_;
  const Artifacts* artifacts_;
};

}  // namespace millrace

#pragma once

#include <gmock/gmock.h>

#include "millrace/v1/node_service.pb.h"
#include "services/coordinator/job_table.h"
#include "tests/support/messages.h"

namespace millrace {

/// What a node agent with 8 GB and no GPU reports of a small dataset, with `more` fields.
inline v1::Survey small_survey(const std::string& more = "") {
  auto survey = parsed<v1::Survey>(
      "dataset { nodes: 100000 edges: 500000 feature_dim: 100 classes: 3 train_nodes: 5000 "
      "task: 'classification' } has_features: true dataset_identity: 'same' "
      "memory_bytes: 8000000000 free_bytes: 8000000000 disk_free_bytes: 8000000000");
  survey.MergeFrom(parsed<v1::Survey>(more));
  return survey;
}

inline v1::JobSpec small_spec(const std::string& more = "") {
  return parsed<v1::JobSpec>("dataset: 'graph' fanout: [5, 5] batch_size: 64 hidden: 16 " + more);
}

inline void queue_job(JobTable& jobs, const std::string& id, const v1::JobSpec& spec) {
  v1::Job job;
  job.set_id(id);
  Submission submission;
  *job.mutable_spec() = submission.spec = spec;
  jobs.add(job, submission);
}

}  // namespace millrace

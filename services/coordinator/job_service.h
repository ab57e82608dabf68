#pragma once

#include <semaphore>
#include <string>

#include "millrace/v1/job_service.grpc.pb.h"
#include "services/coordinator/admission.h"

namespace millrace {

/// The public API. Each call has a thread to itself, and holds no lock while it writes to its
/// client, so a slow client delays only itself.
class JobService final : public v1::JobService::Service {
 public:
  JobService(Cluster& cluster, JobTable& jobs, const Artifacts& artifacts, std::string token)
      : cluster_(&cluster),
        jobs_(&jobs),
        artifacts_(&artifacts),
        admission_(cluster, jobs, artifacts),
        token_(std::move(token)) {}

  grpc::Status GetServer(grpc::ServerContext* context, const v1::GetServerRequest* request,
                         v1::GetServerResponse* response) override;
  grpc::Status ValidateJob(grpc::ServerContext* context, const v1::ValidateJobRequest* request,
                           v1::ValidateJobResponse* response) override;
  grpc::Status SubmitJob(grpc::ServerContext* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override;
  grpc::Status GetJob(grpc::ServerContext* context, const v1::GetJobRequest* request,
                      v1::GetJobResponse* response) override;
  grpc::Status ListJobs(grpc::ServerContext* context, const v1::ListJobsRequest* request,
                        v1::ListJobsResponse* response) override;
  grpc::Status WatchJob(grpc::ServerContext* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* stream) override;
  grpc::Status CancelJob(grpc::ServerContext* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override;
  grpc::Status DeleteJob(grpc::ServerContext* context, const v1::DeleteJobRequest* request,
                         v1::DeleteJobResponse* response) override;
  grpc::Status ListLogEntries(grpc::ServerContext* context,
                              const v1::ListLogEntriesRequest* request,
                              v1::ListLogEntriesResponse* response) override;
  grpc::Status ListArtifacts(grpc::ServerContext* context, const v1::ListArtifactsRequest* request,
                             v1::ListArtifactsResponse* response) override;
  grpc::Status ReadArtifact(grpc::ServerContext* context, const v1::ReadArtifactRequest* request,
                            grpc::ServerWriter<v1::ReadArtifactResponse>* stream) override;
  grpc::Status ListNodes(grpc::ServerContext* context, const v1::ListNodesRequest* request,
                         v1::ListNodesResponse* response) override;

 private:
  // Well below the server's threads, so that streams never leave none for the other calls.
  static constexpr int kMostWatchers = 256;
  static constexpr int kMostDownloads = 64;

  Cluster* cluster_;
  JobTable* jobs_;
  const Artifacts* artifacts_;
  Admission admission_;
  std::string token_;
  std::counting_semaphore<> watchers_{kMostWatchers};
  std::counting_semaphore<> downloads_{kMostDownloads};
};

}  // namespace millrace

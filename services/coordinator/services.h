#pragma once

#include <string>

#include "millrace/v1/job_service.grpc.pb.h"
#include "millrace/v1/node_service.grpc.pb.h"
#include "services/coordinator/cluster.h"
#include "services/coordinator/job_table.h"

namespace millrace {

/// The public API.
class JobService final : public v1::JobService::Service {
 public:
  JobService(Cluster& cluster, const JobTable& jobs, std::string token)
      : cluster_(&cluster), jobs_(&jobs), token_(std::move(token)) {}

  grpc::Status ValidateJob(grpc::ServerContext* context, const v1::ValidateJobRequest* request,
                           v1::ValidateJobResponse* response) override;
  grpc::Status SubmitJob(grpc::ServerContext* context, const v1::SubmitJobRequest* request,
                         v1::SubmitJobResponse* response) override;
  grpc::Status WatchJob(grpc::ServerContext* context, const v1::WatchJobRequest* request,
                        grpc::ServerWriter<v1::WatchJobResponse>* stream) override;
  grpc::Status CancelJob(grpc::ServerContext* context, const v1::CancelJobRequest* request,
                         v1::CancelJobResponse* response) override;

 private:
  Cluster* cluster_;
  const JobTable* jobs_;
  std::string token_;
};

/// The API that a node joins through.
class NodeService final : public v1::NodeService::Service {
 public:
  NodeService(Cluster& cluster, std::string token) : cluster_(&cluster), token_(std::move(token)) {}

  grpc::Status Join(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::JoinResponse, v1::JoinRequest>* stream) override;

 private:
  Cluster* cluster_;
  std::string token_;
};

}  // namespace millrace

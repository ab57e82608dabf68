#pragma once

#include <string>

#include "millrace/v1/node_service.grpc.pb.h"
#include "services/coordinator/cluster.h"

namespace millrace {

/// Serves the node agents' streams, takes their jobs' files, and gives them back.
class NodeService final : public v1::NodeService::Service {
 public:
  NodeService(Cluster& cluster, const JobTable& jobs, const Artifacts& artifacts, std::string token)
      : cluster_(&cluster), jobs_(&jobs), artifacts_(&artifacts), token_(std::move(token)) {}

  grpc::Status Join(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::JoinResponse, v1::JoinRequest>* stream) override;
  grpc::Status Upload(grpc::ServerContext* context, grpc::ServerReader<v1::UploadRequest>* stream,
                      v1::UploadResponse* response) override;
  grpc::Status Fetch(grpc::ServerContext* context, const v1::FetchRequest* request,
                     grpc::ServerWriter<v1::FetchResponse>* stream) override;
  grpc::Status GetModelCard(grpc::ServerContext* context, const v1::GetModelCardRequest* request,
                            v1::GetModelCardResponse* response) override;

 private:
  /// Refuses the file unless it is of the job's latest attempt.
  v1::Job job_of(const v1::UploadRequest& head) const;

  Cluster* cluster_;
  const JobTable* jobs_;
  const Artifacts* artifacts_;
  std::string token_;
};

}  // namespace millrace

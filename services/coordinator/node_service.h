#pragma once

#include <string>

#include "millrace/v1/node_service.grpc.pb.h"
#include "services/coordinator/cluster.h"

namespace millrace {

/// The API that a node joins through.
class NodeService final : public v1::NodeService::Service {
 public:
  NodeService(Cluster& cluster, const Artifacts& artifacts, std::string token)
      : cluster_(&cluster), artifacts_(&artifacts), token_(std::move(token)) {}

  grpc::Status Join(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::JoinResponse, v1::JoinRequest>* stream) override;
  grpc::Status Deliver(grpc::ServerContext* context, grpc::ServerReader<v1::DeliverRequest>* stream,
                       v1::DeliverResponse* response) override;

 private:
  Cluster* cluster_;
  const Artifacts* artifacts_;
  std::string token_;
};

}  // namespace millrace

#pragma once

#include <grpcpp/impl/service_type.h>

#include "services/coordinator/cluster.h"

namespace millrace {

// The coordinator's gRPC services. Each call must carry `token`, unless that is empty.
std::unique_ptr<grpc::Service> make_job_service(Cluster& cluster, JobTable& jobs,
                                                const Artifacts& artifacts, std::string token);
std::unique_ptr<grpc::Service> make_node_service(Cluster& cluster, const JobTable& jobs,
                                                 const Artifacts& artifacts, std::string token);

}  // namespace millrace

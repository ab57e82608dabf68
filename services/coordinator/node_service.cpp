#include "services/coordinator/node_service.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include <thread>

#include "services/common/file_chunks.h"
#include "services/common/rpc.h"

namespace millrace {

grpc::Status NodeService::Join(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::JoinResponse, v1::JoinRequest>* stream) {
  return serve_call(*context, token_, [&] {
    v1::JoinRequest message;
    if (!stream->Read(&message)) return;
    const std::shared_ptr<NodeLink> node = cluster_->join(message.hello());
    std::jthread writer;
    bool dropped = false;
    const absl::Cleanup leave = [&] { cluster_->leave(*node, dropped); };
    writer = std::jthread([&] { node->outbox().pump(*stream); });
    try {
      while (stream->Read(&message)) cluster_->receive(*node, message);
    } catch (...) {
      // What cannot be stored must not go on: the node stops its jobs, and joins again.
      spdlog::error("dropping node {}: {}", node->name(), current_error().what());
      dropped = true;
      context->TryCancel();
    }
  });
}

grpc::Status NodeService::Deliver(grpc::ServerContext* context,
                                  grpc::ServerReader<v1::DeliverRequest>* stream,
                                  v1::DeliverResponse* /*response*/) {
  return serve_call(*context, token_, [&] {
    v1::DeliverRequest head;
    if (!stream->Read(&head)) fail(Kind::kInvalid, "the delivery is empty.");
    cluster_->require_running(head.job_id(), head.restarts());
    artifacts_->store(head.job_id(), head.artifact().name(), [&](const OutputFile& file) {
      if (std::cmp_not_equal(receive_chunks<v1::DeliverRequest>(*stream, file),
                             head.artifact().size_bytes()))
        fail(Kind::kTimeout, "{} was cut short on its way.", head.artifact().name());
      cluster_->require_running(head.job_id(), head.restarts());
    });
  });
}

}  // namespace millrace

#pragma once

#include <absl/cleanup/cleanup.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>

#include "millrace/v1/worker_service.grpc.pb.h"
#include "services/node/mailbox.h"
#include "services/rpc/outbox.h"
#include "services/rpc/rpc.h"

namespace millrace {

using WorkerOutbox = Outbox<v1::AttachResponse>;

/// Serves the workers' streams, and hands each message to `receive` on the node agent's main
/// thread. A stream ends only once its messages have been handled, so a worker that exits of its
/// own accord is never reaped before its last messages are read.
class WorkerHub final : public v1::WorkerService::Service {
 public:
  using Receive =
      std::function<void(pid_t, const v1::AttachRequest&, const std::shared_ptr<WorkerOutbox>&)>;

  WorkerHub(Mailbox& mailbox, std::string token, Receive receive)
      : mailbox_(&mailbox), token_(std::move(token)), receive_(std::move(receive)) {}

  grpc::Status Attach(
      grpc::ServerContext* context,
      grpc::ServerReaderWriter<v1::AttachResponse, v1::AttachRequest>* stream) override {
    return serve_call(*context, token_, [&] {
      const auto outbox = std::make_shared<WorkerOutbox>(stream);
      const absl::Cleanup close = [&] { outbox->close(); };
      pid_t pid = 0;
      for (v1::AttachRequest message; stream->Read(&message);) {
        if (message.has_hello()) pid = message.hello();
        mailbox_->post([this, pid, message, outbox] { receive_(pid, message, outbox); });
      }
      mailbox_->flush();
    });
  }

 private:
  Mailbox* mailbox_;
  std::string token_;
  Receive receive_;
};

}  // namespace millrace

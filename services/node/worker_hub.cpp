#include "services/node/worker_hub.h"

#include <absl/cleanup/cleanup.h>

namespace millrace {

grpc::Status WorkerHub::Attach(
    grpc::ServerContext* context,
    grpc::ServerReaderWriter<v1::AttachResponse, v1::AttachRequest>* stream) {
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

}  // namespace millrace

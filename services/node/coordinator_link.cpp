#include "services/node/coordinator_link.h"

#include "services/rpc/rpc.h"

namespace millrace {

CoordinatorLink::CoordinatorLink(const Endpoint& coordinator,
                                 std::function<void(const v1::JoinResponse&)> on_message,
                                 std::function<void(const grpc::Status&)> on_end)
    : stub_(v1::NodeService::NewStub(open_channel(coordinator))) {
  add_token(call_, coordinator.current_token());
  reader_ = std::jthread([this, on_message = std::move(on_message), on_end = std::move(on_end)] {
    const auto stream = stub_->Join(&call_);
    std::jthread writer([&] {
      outbox_.pump(*stream);
      stream->WritesDone();
    });
    for (v1::JoinResponse message; stream->Read(&message);) on_message(message);
    outbox_.close();
    writer.join();
    on_end(stream->Finish());
  });
}

CoordinatorLink::~CoordinatorLink() {
  call_.TryCancel();
}

}  // namespace millrace

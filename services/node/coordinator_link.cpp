#include "services/node/coordinator_link.h"

#include "services/common/file_chunks.h"
#include "services/common/rpc.h"

namespace millrace {

CoordinatorLink::CoordinatorLink(const Endpoint& coordinator,
                                 std::function<void(const v1::JoinResponse&)> on_message,
                                 std::function<void(const grpc::Status&)> on_end)
    : token_(coordinator.token), stub_(v1::NodeService::NewStub(open_channel(coordinator))) {
  add_token(call_, token_);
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

void CoordinatorLink::deliver(const v1::Job& job, const Path& path,
                              const std::stop_token& stop) const {
  const InputFile file(path);
  grpc::ClientContext call;
  add_token(call, token_);
  const std::stop_callback cancel(stop, [&] { call.TryCancel(); });
  v1::DeliverResponse response;
  const auto stream = stub_->Deliver(&call, &response);
  v1::DeliverRequest head;
  head.set_job_id(job.id());
  head.set_restarts(job.restarts());
  head.mutable_artifact()->set_name(path.filename().native());
  head.mutable_artifact()->set_size_bytes(static_cast<std::int64_t>(file.size()));
  if (stream->Write(head) && send_chunks<v1::DeliverRequest>(file, *stream)) stream->WritesDone();
  check_status(stream->Finish());
}

}  // namespace millrace

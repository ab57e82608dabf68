#pragma once

#include <functional>
#include <memory>
#include <thread>

#include "millrace/v1/node_service.grpc.pb.h"
#include "services/rpc/endpoint.h"
#include "services/rpc/send_queue.h"

namespace millrace {

/// One attempt of a node agent to join its coordinator, and the stream if it succeeds. Any thread
/// may call it, and no call waits for the network.
class CoordinatorLink {
 public:
  /// Both callbacks run on the link's own thread. `on_end` is the last, and always comes.
  CoordinatorLink(const Endpoint& coordinator,
                  std::function<void(const v1::JoinResponse&)> on_message,
                  std::function<void(const grpc::Status&)> on_end);
  CoordinatorLink(const CoordinatorLink&) = delete;
  CoordinatorLink& operator=(const CoordinatorLink&) = delete;
  ~CoordinatorLink();

  void send(v1::JoinRequest message) { outbox_.send(std::move(message)); }

  /// Ends the stream after what has been sent. The coordinator hangs up in turn.
  void hang_up() { outbox_.close(); }

 private:
  std::unique_ptr<v1::NodeService::Stub> stub_;
  grpc::ClientContext call_;
  SendQueue<v1::JoinRequest> outbox_;
  std::jthread reader_;
};

}  // namespace millrace

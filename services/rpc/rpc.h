#pragma once

#include <grpcpp/client_context.h>
#include <grpcpp/server.h>
#include <grpcpp/server_context.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "services/rpc/endpoint.h"

namespace millrace {

constexpr int kLargestRequest = 1024 * 1024;

/// For the servers that start after this. A program that calls it links millrace_health.
void enable_health_and_reflection();

/// Whether the value of an "authorization" header shows the token.
bool shows_token(std::string_view authorization, const std::string& token);

/// A running gRPC server. Destroying it gives the calls in progress a moment, then cancels them.
class RpcServer {
 public:
  RpcServer(const Endpoint& listen, const std::vector<grpc::Service*>& services);
  RpcServer(const RpcServer&) = delete;
  RpcServer& operator=(const RpcServer&) = delete;
  ~RpcServer();

  const Address& address() const { return address_; }

  /// Sets what the health service, if it is enabled, says of the server and of `service`.
  void set_serving(const std::string& service, bool serving) const;

 private:
  Address address_;
  std::unique_ptr<grpc::Server> server_;
};

/// Runs a handler's `body` if the call carries `token`, or if that is empty, and turns whatever it
/// throws into a status.
grpc::Status serve_call(const grpc::ServerContext& context, const std::string& token,
                        const std::function<void()>& body);

/// A channel that goes straight to the server, whatever proxy the environment names.
std::shared_ptr<grpc::Channel> open_channel(const Endpoint& server);

/// Whether the call failed because nothing listens at the address.
bool was_refused(const grpc::Status& status);

/// What to check if something listens, and a call cannot reach it.
const char* connection_advice(const Endpoint& server);

void add_token(grpc::ClientContext& context, const std::string& token);

/// Throws the Error that `serve_call` turned into `status`.
void check_status(const grpc::Status& status);

}  // namespace millrace

#include "services/common/rpc.h"

#include <absl/log/globals.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>

#include <array>
#include <cstdlib>
#include <random>

namespace millrace {
namespace {

constexpr std::array<std::pair<Kind, grpc::StatusCode>, 5> kStatusCodes{{
    {Kind::kInvalid, grpc::INVALID_ARGUMENT},
    {Kind::kNoRoom, grpc::RESOURCE_EXHAUSTED},
    {Kind::kNotFound, grpc::NOT_FOUND},
    {Kind::kTimeout, grpc::UNAVAILABLE},
    {Kind::kCancelled, grpc::CANCELLED},
}};

/// Takes the same time wherever the first difference is.
bool carries_token(const grpc::ServerContext& context, const std::string& token) {
  const std::string expected = "Bearer " + token;
  const auto found = context.client_metadata().find("authorization");
  if (found == context.client_metadata().end() || found->second.size() != expected.size()) {
    return false;
  }
  const std::string_view given(found->second.data(), found->second.size());
  int difference = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) difference |= given[i] ^ expected[i];
  return difference == 0;
}

}  // namespace

std::string token_from_environment() {
  const char* const token = secure_getenv(kTokenVariable);
  return token ? token : "";
}

std::string random_hex(int digits) {
  std::random_device device("/dev/urandom");
  std::string text;
  for (int i = 0; i < digits; ++i) text += fmt::format("{:x}", device() % 16);
  return text;
}

RpcServer::RpcServer(const Address& listen, const std::vector<grpc::Service*>& services)
    : address_(listen) {
  grpc::ServerBuilder builder;
  // Otherwise a second server on the same port would start, and silently share its calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddListeningPort(listen.text(), grpc::InsecureServerCredentials(), &address_.port);
  for (grpc::Service* const service : services) builder.RegisterService(service);
  server_ = builder.BuildAndStart();
  if (!server_) fail(Kind::kInvalid, "cannot listen on {}. Is the port taken?", listen.text());
}

RpcServer::~RpcServer() {
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
}

grpc::Status serve_call(const grpc::ServerContext& context, const std::string& token,
                        const std::function<void()>& body) {
  if (!token.empty() && !carries_token(context, token)) {
    return {grpc::UNAUTHENTICATED, "the call lacks the server's token"};
  }
  try {
    body();
    return grpc::Status::OK;
  } catch (...) {
    const Error error = current_error();
    for (const auto& [kind, code] : kStatusCodes) {
      if (kind == error.kind()) return {code, error.what()};
    }
    return {grpc::INTERNAL, error.what()};
  }
}

std::shared_ptr<grpc::Channel> open_channel(const Address& address) {
  // A peer that shuts down is reported through the call, and needs no log line from gRPC besides.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  return grpc::CreateCustomChannel(address.text(), grpc::InsecureChannelCredentials(), arguments);
}

void add_token(grpc::ClientContext& context, const std::string& token) {
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
}

void check_status(const grpc::Status& status) {
  if (status.ok()) return;
  for (const auto& [kind, code] : kStatusCodes) {
    if (code == status.error_code()) throw Error(kind, status.error_message());
  }
  throw Error(Kind::kFailed, status.error_message());
}

}  // namespace millrace

#include "services/rpc/rpc.h"

#include <absl/log/globals.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/support/server_interceptor.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>

#include "services/api/plain_text.h"

namespace millrace {
namespace {

constexpr int kMostCalls = 1024;
constexpr int kPingEveryMs = 10'000;
constexpr int kPingPatienceMs = 20'000;
constexpr int kIdlePatienceMs = 60'000;

/// Clients drop a status of over 8 KiB, and a byte of it may take three on the wire.
constexpr std::size_t kLongestStatus = 2500;

constexpr std::array<std::pair<Kind, grpc::StatusCode>, 10> kStatusCodes{{
    {Kind::kNoToken, grpc::UNAUTHENTICATED},
    {Kind::kDenied, grpc::PERMISSION_DENIED},
    {Kind::kExists, grpc::ALREADY_EXISTS},
    {Kind::kNotNow, grpc::FAILED_PRECONDITION},
    {Kind::kInvalid, grpc::INVALID_ARGUMENT},
    {Kind::kNoRoom, grpc::RESOURCE_EXHAUSTED},
    {Kind::kDiskFull, grpc::RESOURCE_EXHAUSTED},
    {Kind::kNotFound, grpc::NOT_FOUND},
    {Kind::kTimeout, grpc::UNAVAILABLE},
    {Kind::kCancelled, grpc::CANCELLED},
}};

/// A process may have two servers, and what they leave of its descriptors is for its files.
int most_connections() {
  constexpr rlim_t kMostConnections = 8192;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return static_cast<int>(std::min(kMostConnections, files.rlim_cur / 3));
}

bool carries_token(const grpc::ServerContext& context, const std::string& token) {
  const auto found = context.client_metadata().find("authorization");
  return found != context.client_metadata().end() &&
         shows_token({found->second.data(), found->second.size()}, token);
}

std::shared_ptr<grpc::ServerCredentials> server_credentials(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls->authority.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                             : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->authority;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

/// Reflection needs no token, and each of its streams holds a thread. Those past a limit are
/// cancelled.
class ReflectionLimit : public grpc::experimental::ServerInterceptorFactoryInterface {
 public:
  grpc::experimental::Interceptor* CreateServerInterceptor(
      grpc::experimental::ServerRpcInfo* call) override {
    if (!std::string_view(call->method()).starts_with("/grpc.reflection.")) return nullptr;
    return new Stream(streams_, call->server_context());
  }

 private:
  class Stream : public grpc::experimental::Interceptor {
   public:
    Stream(std::shared_ptr<int> streams, grpc::ServerContextBase* context)
        : streams_(std::move(streams)), context_(context) {}

    void Intercept(grpc::experimental::InterceptorBatchMethods* batch) override {
      constexpr int kMostStreams = 64;
      const bool starts = batch->QueryInterceptionHookPoint(
          grpc::experimental::InterceptionHookPoints::POST_RECV_INITIAL_METADATA);
      if (starts && streams_.use_count() - 1 > kMostStreams) context_->TryCancel();
      batch->Proceed();
    }

   private:
    std::shared_ptr<int> streams_;
    grpc::ServerContextBase* context_;
  };

  std::shared_ptr<int> streams_ = std::make_shared<int>();  ///< Each open stream has a copy.
};

std::vector<std::pair<std::string, int>> ping_settings(const Endpoint& endpoint) {
  if (!endpoint.keep_alive) return {};
  return {{GRPC_ARG_KEEPALIVE_TIME_MS, kPingEveryMs},
          {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kPingPatienceMs},
          {"grpc.http2.ping_timeout_ms", kPingPatienceMs},
          {GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0},
          {GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, kPingEveryMs / 2}};
}

}  // namespace

/// Takes the same time wherever the first difference is.
bool shows_token(std::string_view authorization, const std::string& token) {
  const std::string expected = "Bearer " + token;
  if (authorization.size() != expected.size()) return false;
  int difference = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) difference |= authorization[i] ^ expected[i];
  return difference == 0;
}

RpcServer::RpcServer(const Endpoint& listen, const std::vector<grpc::Service*>& services)
    : address_(listen.address) {
  grpc::ServerBuilder builder;
  // Otherwise a second server on the same port would start, and silently share its calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  for (const auto& [name, value] : ping_settings(listen)) builder.AddChannelArgument(name, value);
  builder.AddChannelArgument(GRPC_ARG_MAX_ALLOWED_INCOMING_CONNECTIONS, most_connections());
  // So that connections which do nothing give their places back.
  builder.AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, kPingEveryMs);
  builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_IDLE_MS, kIdlePatienceMs);
  builder.SetMaxReceiveMessageSize(kLargestRequest);
  builder.SetResourceQuota(grpc::ResourceQuota().SetMaxThreads(kMostCalls));
  std::vector<std::unique_ptr<grpc::experimental::ServerInterceptorFactoryInterface>> limits;
  limits.push_back(std::make_unique<ReflectionLimit>());
  builder.experimental().SetInterceptorCreators(std::move(limits));
  // With fewer, each burst of calls would start and end threads.
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, 16);
  builder.AddListeningPort(address_.text(), server_credentials(listen.tls), &address_.port);
  for (grpc::Service* const service : services) builder.RegisterService(service);
  server_ = builder.BuildAndStart();
  if (server_) return;
  fail(Kind::kInvalid,
       "cannot listen on {}: the port is taken or privileged, or the host is not this one{}.",
       listen.address.text(), listen.tls ? ", or --tls-key is not the key of --tls-cert" : "");
}

void RpcServer::set_serving(const std::string& service, bool serving) const {
  grpc::HealthCheckServiceInterface* const health = server_->GetHealthCheckService();
  if (!health) return;
  health->SetServingStatus(service, serving);
  health->SetServingStatus(serving);
}

RpcServer::~RpcServer() {
  server_->Shutdown(std::chrono::system_clock::now() + std::chrono::milliseconds(200));
}

grpc::Status serve_call(const grpc::ServerContext& context, const std::string& token,
                        const std::function<void()>& body) {
  if (!token.empty() && !carries_token(context, token)) {
    return {grpc::UNAUTHENTICATED,
            fmt::format(
                "the call {} the server's token. Give it with --token-file or in {}, or as the "
                "metadata \"authorization: Bearer TOKEN\". A server that was given none keeps its "
                "own in the folder .millrace of its owner's home.",
                context.client_metadata().contains("authorization") ? "has another than" : "lacks",
                kTokenVariable)};
  }
  try {
    body();
    return grpc::Status::OK;
  } catch (...) {
    const Error error = current_error();
    const std::string message = plain_text(error.what(), kLongestStatus);
    for (const auto& [kind, code] : kStatusCodes) {
      if (kind == error.kind()) return {code, message};
    }
    return {grpc::INTERNAL, message};
  }
}

std::shared_ptr<grpc::Channel> open_channel(const Endpoint& server) {
  // A peer that shuts down is reported through the call, and needs no log line from gRPC besides.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
  arguments.SetMaxReceiveMessageSize(64 * kLargestRequest);
  for (const auto& [name, value] : ping_settings(server)) arguments.SetInt(name, value);
  const std::optional<Tls>& tls = server.tls;
  if (tls && !tls->server_name.empty()) arguments.SetSslTargetNameOverride(tls->server_name);
  // The scheme keeps a host named "unix" from being taken for one.
  return grpc::CreateCustomChannel(
      "dns:///" + server.address.text(),
      tls ? grpc::SslCredentials({tls->authority, tls->key, tls->certificate})
          : grpc::InsecureChannelCredentials(),
      arguments);
}

bool was_refused(const grpc::Status& status) {
  return status.error_message().find("Connection refused") != std::string::npos;
}

const char* connection_advice(const Endpoint& server) {
  if (!server.tls)
    return "Check the address, and add --tls-ca if it serves TLS. It may also have as many "
           "connections as it takes.";
  return "Check that it serves TLS, that --tls-ca signed its certificate for this name, and "
         "whether it wants --tls-cert.";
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

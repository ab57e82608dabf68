#include "services/telemetry/http_server.h"

#define CPPHTTPLIB_OPENSSL_SUPPORT
#define CPPHTTPLIB_LISTEN_BACKLOG 1024
#define CPPHTTPLIB_KEEPALIVE_TIMEOUT_CHECK_INTERVAL_USECOND 200'000
#include <httplib.h>

#include <future>
#include <list>

#include "base/error.h"

namespace millrace {
namespace {

/// The library's pool can queue a connection behind others that stay open for good.
class ThreadForEach : public httplib::TaskQueue {
 public:
  explicit ThreadForEach(std::size_t most) : most_(most) {}

  bool enqueue(std::function<void()> serve) override {
    threads_.remove_if([](const std::future<void>& each) {
      return each.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    });
    if (threads_.size() == most_) return false;
    try {
      threads_.push_back(std::async(std::launch::async, std::move(serve)));
    } catch (const std::system_error&) {
      return false;
    }
    return true;
  }

  void shutdown() override { threads_.clear(); }

 private:
  std::size_t most_;
  std::list<std::future<void>> threads_;
};

std::unique_ptr<httplib::Server> server_for(const std::optional<Tls>& tls) {
  if (!tls) return std::make_unique<httplib::Server>();
  auto server = std::make_unique<httplib::SSLServer>(httplib::SSLServer::PemMemory{
      tls->certificate.data(), tls->certificate.size(), tls->key.data(), tls->key.size(),
      tls->authority.empty() ? nullptr : tls->authority.data(), tls->authority.size(), nullptr});
  if (!server->is_valid()) fail(Kind::kInvalid, "--tls-key is not the key of --tls-cert.");
  return server;
}

void write_page(const Page& page, httplib::Response& response) {
  response.status = page.status;
  response.set_content(page.text, page.content_type);
}

}  // namespace

HttpServer::HttpServer(const Endpoint& listen, const HttpApi& api)
    : address_(listen.address), server_(server_for(listen.tls)) {
  server_->new_task_queue = [most = api.most_connections] { return new ThreadForEach(most); };
  server_->set_keep_alive_max_count(SIZE_MAX).set_keep_alive_timeout(75).set_tcp_nodelay(true);
  // It reads a larger body to its end, and keeps none of it, so that the client gets the answer.
  server_->set_payload_max_length(64 * api.largest_body);
  const auto call_of = [](const httplib::Request& request) {
    return HttpApi::Call{request.method, request.path, request.get_header_value("Authorization")};
  };
  server_->Get(".*", [=](const httplib::Request& request, httplib::Response& response) {
    write_page(api.answer(call_of(request)), response);
  });
  // With a reader, the library does not take a body for a form because curl has called it one.
  server_->Post(".*", [=](const httplib::Request& request, httplib::Response& response,
                          const httplib::ContentReader& reader) {
    HttpApi::Call call = call_of(request);
    const auto keep = [&](const char* bytes, std::size_t count) {
      call.is_too_large = call.is_too_large || call.body.size() + count > api.largest_body;
      if (!call.is_too_large) call.body.append(bytes, count);
      return true;
    };
    if (!request.is_multipart_form_data() && reader(keep))
      write_page(api.answer(call), response);
    else if (response.status < 400)
      response.status = 400;
  });
  // For one without a body.
  server_->Post(".*", [=](const httplib::Request& request, httplib::Response& response) {
    write_page(api.answer(call_of(request)), response);
  });
  start();
}

HttpServer::HttpServer(Address listen, const Pages& pages)
    : address_(std::move(listen)), server_(std::make_unique<httplib::Server>()) {
  constexpr std::size_t kMostThreads = 16;
  constexpr std::size_t kMostWaiting = 64;
  server_->new_task_queue = [] { return new httplib::ThreadPool(1, kMostThreads, kMostWaiting); };
  // An open connection holds a thread.
  server_->set_keep_alive_max_count(1).set_keep_alive_timeout(2).set_read_timeout(2);
  server_->set_payload_max_length(1024);
  for (const auto& entry : pages) {
    server_->Get(entry.first, [write = entry.second](const httplib::Request& request,
                                                     httplib::Response& response) {
      write_page(write(request.get_header_value("Host")), response);
    });
  }
  start();
}

void HttpServer::start() {
  // The library's own choice, SO_REUSEPORT, would let two services share a port unawares.
  server_->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  std::string host = address_.host;
  std::erase_if(host, [](char letter) { return letter == '[' || letter == ']'; });
  const bool any_port = address_.port == 0;
  if (any_port) address_.port = server_->bind_to_any_port(host);
  if (any_port ? address_.port < 0 : !server_->bind_to_port(host, address_.port)) {
    fail(Kind::kInvalid,
         "the port is taken or privileged, or the host is not this one. Choose another, or port 0 "
         "for any free one.");
  }
  thread_ = std::jthread([this] { server_->listen_after_bind(); });
  server_->wait_until_ready();
}

HttpServer::~HttpServer() {
  server_->stop();
}

}  // namespace millrace

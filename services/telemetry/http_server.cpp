#include "services/telemetry/http_server.h"

#include <httplib.h>

#include "base/error.h"

namespace millrace {

HttpServer::HttpServer(Address listen, const Pages& pages)
    : address_(std::move(listen)), server_(std::make_unique<httplib::Server>()) {
  constexpr std::size_t kMostThreads = 16;
  constexpr std::size_t kMostWaiting = 64;
  server_->new_task_queue = [] { return new httplib::ThreadPool(1, kMostThreads, kMostWaiting); };
  // An open connection holds a thread.
  server_->set_keep_alive_max_count(1).set_keep_alive_timeout(2).set_read_timeout(2);
  server_->set_payload_max_length(1024);
  // The library's own choice, SO_REUSEPORT, would let two services share a port unawares.
  server_->set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  });
  for (const auto& entry : pages) {
    server_->Get(entry.first, [write = entry.second](const httplib::Request& request,
                                                     httplib::Response& response) {
      const Page page = write(request.get_header_value("Host"));
      response.status = page.status;
      response.set_content(page.text, page.content_type);
    });
  }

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

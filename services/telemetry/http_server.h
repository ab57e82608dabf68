#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "services/rpc/endpoint.h"

namespace httplib {
class Server;
}

namespace millrace {

struct Page {
  std::string text;
  std::string content_type = "text/plain";
  int status = 200;
};

/// By path. Each is given the request's Host header, and is called on the server's threads.
using Pages = std::map<std::string, std::function<Page(const std::string& host)>>;

/// An API of JSON. Each of its connections has a thread, and is kept open.
struct HttpApi {
  struct Call {
    std::string_view method;
    std::string_view path;
    std::string authorization;
    std::string body = {};
    bool is_too_large = false;  ///< The body is then not whole.
  };

  std::function<Page(const Call&)> answer;
  std::size_t largest_body = 0;
  std::size_t most_connections = 0;  ///< Further ones are closed at once.
};

class HttpServer {
 public:
  /// Answers GET, without TLS or a token. Throws Error{Kind::kInvalid} if it cannot have the
  /// address.
  HttpServer(Address listen, const Pages& pages);
  /// Likewise for an API, with any TLS that the endpoint has.
  HttpServer(const Endpoint& listen, const HttpApi& api);
  ~HttpServer();

  /// With the port that it got.
  const Address& address() const { return address_; }

 private:
  void start();

  Address address_;
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace millrace

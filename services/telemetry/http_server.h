#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "services/rpc/address.h"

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

/// Answers GET, without TLS or a token.
class HttpServer {
 public:
  /// Throws Error{Kind::kInvalid} if it cannot have the address.
  HttpServer(Address listen, const Pages& pages);
  ~HttpServer();

  /// With the port that it got.
  const Address& address() const { return address_; }

 private:
  Address address_;
  std::unique_ptr<httplib::Server> server_;
  std::jthread thread_;
};

}  // namespace millrace

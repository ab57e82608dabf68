#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "base/file.h"
#include "services/rpc/address.h"

namespace millrace {

/// Carries a token to a process, since a command line can be read by any user.
constexpr const char* kTokenVariable = "MILLRACE_TOKEN";

/// Likewise the token that `millrace serve` makes for its own node agent.
constexpr const char* kLocalTokenVariable = "MILLRACE_LOCAL_TOKEN";

constexpr const char* kDefaultServer = "127.0.0.1:7470";

/// A server listens a moment before its own token is in its file, so a client that is refused
/// looks again after this long.
constexpr std::chrono::milliseconds kTimeToKeepToken{500};

/// The texts of PEM files.
struct Tls {
  /// Whom the peer's certificate must be signed by. If it is empty, a server asks for none, and a
  /// client trusts the system's authorities.
  std::string authority;
  std::string certificate;
  std::string key;
  std::string server_name;  ///< For a client: the name to expect, if not the address's host.
};

/// One end of a gRPC connection: where the server is, and what this side shows or demands.
struct Endpoint {
  Address address;
  std::string token = {};  ///< Empty for none.
  std::optional<Tls> tls = {};
  /// Drops a peer that answers no ping for half a minute. It is off between a parent and its
  /// child, where a death is seen at once and a pause is somebody's Ctrl-Z.
  bool keep_alive = false;
  bool finds_token =
      false;  ///< A client that was given none shows the server's `generated_token_file`.

  /// The one to show now. A server that makes its own makes another each time that it starts.
  std::string current_token() const;
};

/// Where a server on this host's loopback keeps the token that it has made, for its owner alone.
Path generated_token_file(const Address& server);

/// Empty if the variable is not set.
std::string token_from_environment(const char* variable = kTokenVariable);

/// Random hexadecimal digits from the operating system.
std::string random_hex(int digits);

}  // namespace millrace

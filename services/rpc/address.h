#pragma once

#include <string>
#include <string_view>

namespace millrace {

struct Address {
  std::string host = "127.0.0.1";
  int port = 0;  ///< To listen on, 0 is any free one.

  std::string text() const { return host + ":" + std::to_string(port); }
  bool is_loopback() const;
  bool is_wildcard() const { return host == "0.0.0.0" || host == "[::]"; }
};

/// Reads HOST:PORT, with an IPv6 host in brackets. `flag` is for the error.
Address parse_address(std::string_view text, std::string_view flag);

struct PortRange {
  int first = 0;
  int last = 0;
};

/// Reads FIRST-LAST.
PortRange parse_port_range(std::string_view text, std::string_view flag);

}  // namespace millrace

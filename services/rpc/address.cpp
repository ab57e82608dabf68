#include "services/rpc/address.h"

#include <charconv>
#include <optional>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

std::optional<int> parse_port(std::string_view text) {
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), port);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return port;
}

}  // namespace

bool Address::is_loopback() const {
  const bool numeric = host.find_first_not_of("0123456789.") == std::string::npos;
  return host == "localhost" || host == "[::1]" || (numeric && host.starts_with("127."));
}

Address parse_address(std::string_view text, std::string_view flag) {
  const std::size_t colon = text.rfind(':');
  const std::string_view host = text.substr(0, colon);
  const std::optional<int> port = parse_port(text.substr(colon + 1));
  if (colon == std::string_view::npos || host.empty() || !port ||
      host.find_first_of(", /") != std::string_view::npos) {
    fail(Kind::kInvalid, "{} is {}. Give HOST:PORT, as in 127.0.0.1:9400.", flag, excerpt(text));
  }
  return {std::string(host), *port};
}

PortRange parse_port_range(std::string_view text, std::string_view flag) {
  const std::size_t dash = text.find('-');
  const int first = parse_port(text.substr(0, dash)).value_or(0);
  const int last = parse_port(text.substr(dash + 1)).value_or(0);
  if (first == 0 || last < first) {
    fail(Kind::kInvalid, "{} is {}. Give FIRST-LAST, as in 9410-9419.", flag, excerpt(text));
  }
  return {first, last};
}

}  // namespace millrace

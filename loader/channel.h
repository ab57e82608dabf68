#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace millrace {

/// One end of a Unix stream socket. A message is its length in 8 bytes, which carry its
/// descriptors, and then its text.
class Channel {
 public:
  struct Message {
    std::string text;
    std::vector<UniqueFd> files;
  };

  explicit Channel(UniqueFd socket) : socket_(std::move(socket)) {}

  /// Returns false if the other end has gone.
  bool send(std::string_view text, std::span<const int> files = {}) const;
  /// Waits for a message. Returns nothing if the other end has gone.
  std::optional<Message> receive() const;
  /// Whether `receive` would return without waiting.
  bool is_ready(int milliseconds) const;
  bool has_hung_up() const;

 private:
  UniqueFd socket_;
};

}  // namespace millrace

#pragma once

#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>

#include <algorithm>
#include <cstdint>
#include <string>

#include "base/error.h"

namespace millrace {

constexpr int kLargestPage = 500;

inline int page_size(int asked, int otherwise) {
  if (asked < 0) fail(Kind::kInvalid, "page_size is {}, and must not be negative.", asked);
  return asked == 0 ? otherwise : std::min(asked, kLargestPage);
}

/// Makes and reads the page tokens of one listing. A token holds where the next page starts, and
/// what was being listed, so that it is refused in another listing.
class PageTokens {
 public:
  explicit PageTokens(const std::string& listing) : prefix_(listing + "/") {}

  std::string make(const std::string& position) const {
    return absl::WebSafeBase64Escape(prefix_ + position);
  }

  /// Empty for the first page.
  std::string position(const std::string& token) const {
    if (token.empty()) return "";
    std::string text;
    if (!absl::WebSafeBase64Unescape(token, &text) || !text.starts_with(prefix_)) refuse();
    return text.substr(prefix_.size());
  }

  std::int64_t number(const std::string& token, std::int64_t first) const {
    std::int64_t number = first;
    if (!token.empty() && (!absl::SimpleAtoi(position(token), &number) || number < 0)) refuse();
    return number;
  }

 private:
  [[noreturn]] static void refuse() {
    fail(Kind::kInvalid,
         "page_token is not the next_page_token of a call like this one. Leave it out to start "
         "again.");
  }

  std::string prefix_;
};

}  // namespace millrace

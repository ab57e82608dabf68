#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace millrace {

/// `text` as a protobuf string may hold it and a terminal may show it: with "?" for each byte that
/// is not UTF-8 and each control character but newline and tab, and cut after `longest` bytes.
std::string plain_text(std::string_view text, std::size_t longest);

/// Throws Error{Kind::kInvalid} unless `text` is one line that `plain_text` would leave as it is.
void check_label(std::string_view what, std::string_view text, std::size_t longest);

}  // namespace millrace

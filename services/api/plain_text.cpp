#include "services/api/plain_text.h"

#include <absl/strings/ascii.h>
#include <utf8_validity.h>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

/// The bytes of the character that starts valid UTF-8, if it is one that a terminal obeys or that
/// turns the text after it round: U+0080 to U+009F, U+202A to U+202E, U+2066 to U+2069. Else 0.
std::size_t wide_control_length(std::string_view text) {
  const auto ends_within = [&](std::string_view start, unsigned char low, unsigned char high) {
    if (!text.starts_with(start)) return false;
    const auto last = static_cast<unsigned char>(text[start.size()]);
    return last >= low && last <= high;
  };
  if (ends_within("\xC2", 0x80, 0x9F)) return 2;
  return ends_within("\xE2\x80", 0xAA, 0xAE) || ends_within("\xE2\x81", 0xA6, 0xA9) ? 3 : 0;
}

}  // namespace

std::string plain_text(std::string_view text, std::size_t longest) {
  std::string plain(text.substr(0, longest));
  for (std::size_t at = 0; at < plain.size();) {
    at += utf8_range::SpanStructurallyValid(std::string_view(plain).substr(at));
    if (at < plain.size()) plain[at] = '?';
  }
  for (char& byte : plain) {
    if (absl::ascii_iscntrl(byte) && byte != '\n' && byte != '\t') byte = '?';
  }
  for (std::size_t at = 0; at < plain.size(); ++at) {
    const std::size_t length = wide_control_length(std::string_view(plain).substr(at));
    if (length > 0) plain.replace(at, length, "?");
  }
  return text.size() > longest ? plain + "..." : plain;
}

void check_label(std::string_view what, std::string_view text, std::size_t longest) {
  if (plain_text(text, longest) == text && text.find_first_of("\n\t") == std::string_view::npos)
    return;
  fail(Kind::kInvalid, "{} is {}, and must be UTF-8 without control characters, of up to {} bytes.",
       what, excerpt(text), commas(longest));
}

}  // namespace millrace

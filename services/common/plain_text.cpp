#include "services/common/plain_text.h"

#include <absl/strings/ascii.h>
#include <utf8_validity.h>

#include "base/error.h"
#include "base/text.h"

namespace millrace {

std::string plain_text(std::string_view text, std::size_t longest) {
  std::string plain(text.substr(0, longest));
  for (std::size_t at = 0; at < plain.size();) {
    at += utf8_range::SpanStructurallyValid(std::string_view(plain).substr(at));
    if (at < plain.size()) plain[at] = '?';
  }
  for (char& byte : plain) {
    if (absl::ascii_iscntrl(byte) && byte != '\n' && byte != '\t') byte = '?';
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

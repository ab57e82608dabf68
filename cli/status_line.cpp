#include "cli/status_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "cli/program.h"

namespace millrace {
namespace {

constexpr const char* kEraseLine = "\r\x1B[K";
constexpr double kSecondsOfSilence = 5;

bool can_redraw() {
  const char* const term = secure_getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

/// The status, cut to fit: a line that wraps could not be erased.
std::string fitted(const StatusLine::Status& status) {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const int columns = size.ws_col > 0 ? size.ws_col : 80;
  return status(std::clamp(columns - 68, 10, 40)).substr(0, columns - 1);
}

}  // namespace

StatusLine::StatusLine() : terminal_(can_redraw()) {}

StatusLine::~StatusLine() {
  if (terminal_) std::fputs(kEraseLine, stderr);
}

void StatusLine::note(const std::string& line) const {
  say("{}{}\n", terminal_ ? kEraseLine : "", line);
}

void StatusLine::show(std::string lines, const Status& status) {
  if (terminal_) {
    lines = kEraseLine + lines + (status ? fitted(status) : "");
  } else if (lines.empty() && status && silence_.seconds() > kSecondsOfSilence) {
    lines = status(0) + "\n";
  }
  if (lines.empty()) return;
  say("{}", lines);
  silence_.lap();
}

std::string bar(double share, std::size_t width) {
  if (width == 0) return "";
  const auto filled = static_cast<std::size_t>(share * static_cast<double>(width));
  return fmt::format("[{:<{}}] ", std::string(filled, '=') + (filled < width ? ">" : ""), width);
}

}  // namespace millrace

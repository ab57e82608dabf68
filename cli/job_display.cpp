#include "cli/job_display.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "cli/job_text.h"
#include "cli/say.h"
#include "services/common/messages.h"

namespace millrace {
namespace {

constexpr const char* kEraseLine = "\r\x1B[K";
constexpr double kSecondsOfSilence = 5;

bool can_redraw() {
  const char* const term = secure_getenv("TERM");
  return isatty(STDERR_FILENO) != 0 && (term == nullptr || std::string_view(term) != "dumb");
}

/// The progress, cut to fit: a line that wraps could not be erased.
std::string status_line(const v1::Job& job) {
  winsize size{};
  ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
  const int columns = size.ws_col > 0 ? size.ws_col : 80;
  return progress_text(job, std::clamp(columns - 68, 10, 40)).substr(0, columns - 1);
}

std::string event_text(const v1::JobEvent& event, const v1::Job& job) {
  if (event.has_planned()) return plan_text(job.spec(), event.planned());
  if (event.has_placed()) return placed_text(event.placed().spec(), event.placed().plan());
  if (event.has_rebalanced()) return rebalanced_text(event.rebalanced());
  if (event.has_process()) return process_text(event.process());
  if (event.has_warning()) return "warning: " + event.warning() + "\n";
  if (event.has_epoch()) return epoch_text(event.epoch(), job.progress().total_epochs());
  return "";
}

}  // namespace

JobDisplay::JobDisplay() : terminal_(can_redraw()) {}

JobDisplay::~JobDisplay() {
  if (terminal_) std::fputs(kEraseLine, stderr);
}

void JobDisplay::note(const std::string& line) const {
  say("{}{}\n", terminal_ ? kEraseLine : "", line);
}

void JobDisplay::show(const v1::WatchJobResponse& news) {
  const v1::Job& job = news.job();
  std::string text;
  for (const v1::JobEvent& event : news.events()) text += event_text(event, job);
  const bool under_way = job.state() != v1::JOB_STATE_QUEUED && !is_final(job.state());
  if (terminal_) {
    text = kEraseLine + text + (under_way ? status_line(job) : "");
  } else if (text.empty() && under_way && silence_.seconds() > kSecondsOfSilence) {
    text = progress_text(job, 0) + "\n";
  }
  if (text.empty()) return;
  say("{}", text);
  silence_.lap();
}

}  // namespace millrace

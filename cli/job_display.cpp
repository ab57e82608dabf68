#include "cli/job_display.h"

#include "cli/job_text.h"
#include "services/common/messages.h"

namespace millrace {
namespace {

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

void JobDisplay::show(const v1::WatchJobResponse& news) {
  const v1::Job& job = news.job();
  std::string text;
  for (const v1::JobEvent& event : news.events()) text += event_text(event, job);
  const bool under_way = job.state() != v1::JOB_STATE_QUEUED && !is_final(job.state());
  const StatusLine::Status status = [&](std::size_t bar_width) {
    return progress_text(job, bar_width);
  };
  line_.show(std::move(text), under_way ? status : nullptr);
}

}  // namespace millrace

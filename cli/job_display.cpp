#include "cli/job_display.h"

#include "cli/progress_text.h"
#include "cli/say.h"
#include "services/api/job_json.h"
#include "services/api/job_state.h"

namespace millrace {

void JobDisplay::show(const v1::WatchJobResponse& update) {
  const v1::Job& job = update.job();
  std::string text;
  for (const v1::JobEvent& event : update.events()) {
    // The summary tells of these.
    if (event.has_loaded() || event.has_saved() || event.has_predicted() ||
        event.has_checkpointed() || event.has_ended())
      continue;
    const std::string told = formatter_.format(event, job);
    if (remote_ || !(event.has_assigned() || event.has_cancelling())) text += told;
  }
  const bool waits_anew = std::exchange(waiting_for_, job.waiting_for()) != job.waiting_for();
  if (remote_ && waits_anew && !waiting_for_.empty())
    text += row("waiting", "for {}", waiting_for_);
  const StatusLine::Status status = [&](std::size_t bar_width) {
    return progress_text(job, bar_width);
  };
  line_.show(std::move(text), is_active(job.state()) && waiting_for_.empty() ? status : nullptr);
}

void show_plan(const v1::ValidateJobResponse& answer, bool json) {
  say("{}", plan_text(answer.spec(), answer.plan()));
  say("The job fits. Nothing was run; `millrace dataset check` reads every value.\n");
  if (json) fmt::print("{}", plan_json(answer.spec(), answer.plan()));
}

}  // namespace millrace

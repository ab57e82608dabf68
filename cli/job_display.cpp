#include "cli/job_display.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/program.h"
#include "cli/status_line.h"
#include "services/api/job_json.h"
#include "services/api/job_state.h"
#include "services/api/job_text.h"
#include "services/api/messages.h"
#include "worker/meter.h"

namespace millrace {
namespace {

double per(double amount, std::uint64_t count) {
  return count == 0 ? 0 : amount / static_cast<double>(count);
}

/// Evaluation is timed as the forward half of the batches so far.
double seconds_left(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const v1::Work& work = progress.trainers();
  const auto steps = static_cast<double>(progress.total_steps() - progress.steps());
  const auto trainers = static_cast<std::uint64_t>(job.spec().hosts() * job.spec().trainers());
  const double evaluations = std::max(
      0.0, static_cast<double>(progress.total_batches() - progress.done_batches()) -
               steps * per(static_cast<double>(work.train_batches()), progress.timed_steps()));
  double forward = 0;
  for (const Stage stage : {kWait, kGather, kForward})
    forward += seconds_in(work, kStageNames.at(stage));
  return steps * per(progress.step_seconds(), progress.timed_steps()) +
         evaluations * per(forward, work.batches() * trainers);
}

std::string shares(const v1::Work& work, std::string_view waiting_for) {
  const double total = total_seconds(work);
  const auto share = [&](std::string_view stage) {
    return 100 * seconds_in(work, stage) / std::max(total, 1e-9);
  };
  std::string text;
  for (const std::string_view stage : std::span(kStageNames).subspan(kWait + 1)) {
    if (work.stage_seconds().contains(stage))
      text += fmt::format("{} {:.0f}%, ", stage, share(stage));
  }
  return text + fmt::format("waiting for {} {:.0f}%", waiting_for, share(kStageNames[kWait]));
}

}  // namespace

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

std::string progress_text(const v1::Job& job, std::size_t bar_width) {
  const v1::Progress& progress = job.progress();
  if (job.state() != v1::JOB_STATE_RUNNING) {
    return fmt::format("loading and checking the dataset{}, {}",
                       job.plan().provisional() ? ", and timing the workers" : "",
                       human_seconds(progress.seconds()));
  }
  if (!progress.stage().empty())
    return fmt::format("{}{:3.0f}%  {}", bar(progress.stage_share(), bar_width),
                       std::floor(100 * progress.stage_share()), progress.stage());
  if (progress.timed_steps() == 0) return "starting the workers";
  const double share = per(static_cast<double>(progress.done_batches()), progress.total_batches());
  std::string doing = fmt::format("loss {:.3f}", progress.loss());
  if (progress.phase() == v1::PHASE_VALID) doing = "validating";
  if (progress.phase() == v1::PHASE_TEST) doing = "testing";
  if (progress.phase() == v1::PHASE_REFIT) doing = "refitting";
  return fmt::format("{}{:3.0f}%  step {}/{}  {:.1f} steps/s  {} left  {}", bar(share, bar_width),
                     std::floor(100 * share), commas(progress.steps()),
                     commas(progress.total_steps()),
                     1 / per(progress.step_seconds(), progress.timed_steps()),
                     human_seconds(seconds_left(job)), doing);
}

std::string saved_text(const v1::Job& job) {
  if (!job.has_model()) return "";
  return row("saved", "{}/model.safetensors (epoch {}, step {})", job.spec().out_dir(),
             job.model().epoch(), commas(job.model().steps()));
}

std::string summary_text(const v1::Job& job) {
  const v1::Progress& progress = job.progress();

  if (job.has_predictions())
    return row("predicted", "{}, in {} on {}", predictions_text(job.predictions()),
               human_seconds(progress.seconds()), job.predictions().device());
  const v1::Work& trained = progress.trainers();
  std::string text = scores_text(job);
  text += row("time", "{}, of which {} loading and {} in {} ({:.1f} ms each, {} edges a batch)",
              human_seconds(progress.seconds()), human_seconds(progress.load_seconds()),
              human_seconds(progress.step_seconds()), counted(progress.timed_steps(), "step"),
              1000 * per(progress.step_seconds(), progress.timed_steps()),
              commas(trained.train_edges() / std::max<std::uint64_t>(1, trained.train_batches())));
  text += row("trainers", "{}", shares(trained, "batches"));
  text += row("samplers", "{}", shares(progress.samplers(), "free slots"));
  if (const std::optional<double> rate = hit_rate(trained)) {
    text += row("cache", "served {} of the reads; {} came from the tier below", percent(*rate),
                human_bytes(trained.moved_bytes()));
  }
  text +=
      row("limit", "{}",
          limiting_side(progress) == "samplers"
              ? "the samplers: trainers waited for batches. Try more --samplers or --queue-slots."
              : "the trainers: the samplers kept ahead of them.");
  if (job.restarts() > 0) text += row("restarts", "{}", job.restarts());
  return text + saved_text(job);
}

}  // namespace millrace

#include "cli/train_command.h"

#include <absl/cleanup/cleanup.h>

#include <future>
#include <optional>

#include "base/version.h"
#include "cli/job_client.h"
#include "cli/job_display.h"
#include "cli/progress_text.h"
#include "cli/say.h"
#include "services/common/job_json.h"
#include "services/common/job_spec.h"
#include "services/common/job_state.h"

#include "services/common/messages.h"
#include "services/common/patience.h"

namespace millrace {
namespace {

using std::chrono::milliseconds;

/// How long the coordinator has to report a lost node.
constexpr milliseconds kPatienceAfterDeath{300};

/// Runs `talk` on another thread while this one, which the cluster's processes live by, watches
/// them. Its calls are aborted if one of those dies, or when `interrupt` has not ended them in
/// time.
void supervise(PrivateCluster& cluster, const std::stop_token& interrupt, milliseconds patience,
               const std::function<void(const std::stop_token& abort)>& talk) {
  std::stop_source abort;  // NOLINT(misc-const-correctness): request_stop is not const everywhere.
  std::future<void> done = std::async(std::launch::async, talk, abort.get_token());
  Deadline give_up = Deadline::max();
  while (done.wait_for(milliseconds(50)) != std::future_status::ready) {
    if (interrupt.stop_requested()) give_up = std::min(give_up, Clock::now() + patience);
    if (cluster.death()) give_up = std::min(give_up, Clock::now() + kPatienceAfterDeath);
    if (Clock::now() >= give_up) abort.request_stop();
  }
  try {
    done.get();
  } catch (const Error& error) {
    if (interrupt.stop_requested()) fail(Kind::kCancelled, "interrupted");
    // A call or a job that nobody here cancelled was ended by a service on its way out.
    const bool cut_off = error.kind() == Kind::kCancelled || error.kind() == Kind::kTimeout;
    if (const auto death = cluster.death(Clock::now() + milliseconds(cut_off ? 3000 : 50)))
      throw Error(*death);
    throw;
  }
}

void dry_run(const TrainRequest& request, const std::stop_token& interrupt) {
  PrivateCluster cluster(request.cluster);
  const JobClient client(cluster.endpoint());
  supervise(cluster, interrupt, {}, [&](const std::stop_token& abort) {
    show_plan(client.validate(request.spec, abort), request.json);
  });
}

/// Keeps `job` up to date, so that the caller has the last word on it even if this throws.
void train(const TrainRequest& request, const std::stop_token& interrupt, v1::Job& job) {
  PrivateCluster cluster(request.cluster);
  const JobClient client(cluster.endpoint());
  const absl::Cleanup let_it_save = [&] {
    if (!job.id().empty() && !is_final(job.state())) cluster.stop_node();
  };
  supervise(cluster, interrupt, {},
            [&](const std::stop_token& abort) { job = client.submit(request.spec, "", abort); });
  supervise(cluster, interrupt, kPatienceToStop, [&](const std::stop_token& abort) {
    const std::string id = job.id();
    JobDisplay display(/*remote=*/false);
    const std::stop_callback cancel(interrupt, [&] {
      display.note("stopping, and saving the model. Ctrl-C again quits without it.");
      client.request_cancel(id);
    });
    client.watch(id, 0, abort, [&](const v1::WatchJobResponse& news) {
      job = news.job();
      display.show(news);
    });
    if (job.state() == v1::JOB_STATE_CANCELLED) fail(Kind::kCancelled, "interrupted");
    if (job.state() != v1::JOB_STATE_SUCCEEDED) throw from_message(job.failure());
  });
}

}  // namespace

int run_train(const TrainRequest& request, const std::stop_token& interrupt) {
  say("millrace {}\n", version());
  v1::Job job;
  try {
    check_spec(request.spec);
    if (request.dry_run) {
      dry_run(request, interrupt);
      return 0;
    }
    train(request, interrupt, job);
  } catch (...) {
    const Error error = current_error();
    const v1::JobEvent ending = ending_with(error);
    job.set_state(ending.ended().state());
    job.clear_failure();
    if (ending.ended().has_failure()) *job.mutable_failure() = ending.ended().failure();
    if (request.json) fmt::print("{}", job.id().empty() ? error_json(error) : result_json(job));
    say("{}", saved_text(job));
    throw;
  }
  say("{}", summary_text(job));
  if (request.json) fmt::print("{}", result_json(job));
  return 0;
}

}  // namespace millrace

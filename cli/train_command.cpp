#include "cli/train_command.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>

#include <future>
#include <optional>

#include "artifacts/checkpoint_folder.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/job_client.h"
#include "cli/job_display.h"
#include "cli/progress_text.h"
#include "cli/say.h"
#include "job/shapes.h"
#include "services/api/choices.h"
#include "services/api/grace_periods.h"
#include "services/api/job_json.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/api/job_text.h"
#include "services/api/messages.h"

namespace millrace {
namespace {

using std::chrono::milliseconds;

/// How long the coordinator has to report a lost node agent.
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
    check_stop(interrupt);
    // A call or a job that nobody here cancelled was ended by a service on its way out.
    const bool cut_off = error.kind() == Kind::kCancelled || error.kind() == Kind::kTimeout;
    if (const auto death = cluster.death(Clock::now() + milliseconds(cut_off ? 3000 : 50)))
      throw Error(*death);
    throw;
  }
}

/// The options that a run settled for itself stay as they were, on whatever host it goes on.
void take_settled_options(v1::JobSpec& spec) {
  const std::optional<CheckpointFile> file =
      newest_checkpoint(spec.out_dir(), [](const std::string& /*the_node_warns*/) {});
  if (!file) return;
  const Checkpoint& earlier = file->state();
  spec = with_choices(std::move(spec), parse_choices(earlier.choices));
  spec.set_revision(earlier.revision);
  const std::int64_t trainers = std::stoll(earlier.rounding.at("trainers"));
  if (!spec.has_batches_per_step())
    spec.set_batches_per_step(std::stoll(earlier.model.at("batches-per-step")));
  if (!spec.has_threads() && earlier.rounding.at("library") != kGpuProducts &&
      trainers == std::max<std::int64_t>(1, spec.trainers()))
    spec.set_threads(std::stoll(earlier.rounding.at("threads")));
}

void dry_run(const TrainRequest& request, const std::stop_token& interrupt) {
  PrivateCluster cluster;
  cluster.start(request.cluster);
  const JobClient client(cluster.endpoint());
  supervise(cluster, interrupt, {}, [&](const std::stop_token& abort) {
    show_plan(client.validate(request.spec, abort), request.json);
  });
}

/// Follows a job's --out if it is moved, so that a restart finds no other run's folder there.
class OutFolder {
 public:
  /// Call it with each update.
  void follow(v1::Job& job) {
    if (fd_.get() < 0 && job.progress().total_steps() > 0)
      fd_ = UniqueFd(open(job.spec().out_dir().c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (fd_.get() >= 0 && entry_exists(current_path(fd_.get())) &&
        current_path(fd_.get()) != full_path(job.spec().out_dir()))
      job.mutable_spec()->set_out_dir(current_path(fd_.get()).native());
  }

 private:
  UniqueFd fd_;
};

/// Keeps `job` up to date, so that the caller has the last word on it even if this throws.
void train_on(PrivateCluster& cluster, const TrainRequest& request,
              const std::stop_token& interrupt, OutFolder& out, v1::Job& job) {
  cluster.start(request.cluster, job.faults());
  const JobClient client(cluster.endpoint());
  const absl::Cleanup let_it_save = [&] {
    if (!job.id().empty() && !is_final(job.state())) cluster.stop_node();
  };
  supervise(cluster, interrupt, {},
            [&](const std::stop_token& abort) { job = client.submit(request.spec, "", abort); });
  supervise(cluster, interrupt, stop_timeout(), [&](const std::stop_token& abort) {
    const std::string id = job.id();
    JobDisplay display(/*remote=*/false);
    const std::stop_callback cancel(interrupt, [&] {
      display.note(
          "stopping, and saving the model and a checkpoint. Ctrl-C again quits without them.");
      client.request_cancel(id);
    });
    client.watch(id, 0, abort, [&](const v1::WatchJobResponse& update) {
      job = update.job();
      out.follow(job);
      display.show(update);
    });
    if (job.state() == v1::JOB_STATE_CANCELLED) fail(Kind::kCancelled, "interrupted");
    if (job.state() != v1::JOB_STATE_SUCCEEDED) throw from_message(job.failure());
  });
}

/// The cluster recovers from the death of a worker, and this from the cluster's.
void train(TrainRequest request, const std::stop_token& interrupt, v1::Job& job) {
  *job.mutable_spec() = with_defaults(request.spec);
  for (OutFolder out;;) {
    PrivateCluster cluster;
    try {
      train_on(cluster, request, interrupt, out, job);
      return;
    } catch (const Error& error) {
      if (interrupt.stop_requested() || !cluster.was_killed()) throw;
      if (const std::optional<Error> last = out_of_restarts(job, error.what())) throw Error(*last);
      say("{}", row("restart", "{} The job starts again.", error.what()));
    }
    job.set_faults(job.faults() + 1);
    // Until the job has loaded, the folder may still have an earlier run's checkpoints.
    if (!job.id().empty()) request.spec.set_overwrite(true);
    if (job.progress().total_steps() > 0) {
      request.spec = with_same_steps(request.spec, job.spec());
      request.spec.set_resume(true);
      out.follow(job);
      request.spec.set_out_dir(job.spec().out_dir());
    }
  }
}

}  // namespace

int run_train(TrainRequest request, const std::stop_token& interrupt) {
  say("millrace {}\n", version());
  v1::Job job;
  try {
    check_spec(request.spec);
    if (request.spec.resume()) take_settled_options(request.spec);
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
    if (job.checkpoint_step() > 0) {
      say("{}", row("saved", "a checkpoint of step {}, for --resume --out {}",
                    commas(job.checkpoint_step()), job.spec().out_dir()));
    }
    throw;
  }
  say("{}", summary_text(job));
  if (request.json) fmt::print("{}", result_json(job));
  return 0;
}

}  // namespace millrace

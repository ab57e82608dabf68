#include <absl/cleanup/cleanup.h>
#include <fcntl.h>
#include <fmt/chrono.h>
#include <unistd.h>

#include <cmath>
#include <ctime>
#include <future>
#include <optional>

#include "artifacts/checkpoint_folder.h"
#include "base/text.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/job_client.h"
#include "cli/job_display.h"
#include "cli/job_flags.h"
#include "cli/private_cluster.h"
#include "cli/program.h"
#include "job/shapes.h"
#include "report/page.h"
#include "services/api/job_json.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/api/job_text.h"
#include "services/api/messages.h"
#include "services/api/spec_fields.h"

namespace millrace {
namespace {

struct TrainRequest {
  v1::JobSpec spec;
  ClusterOptions cluster;
  bool dry_run = false;
  bool json = false;
  bool json_progress = false;
};

using std::chrono::milliseconds;

/// How long the coordinator has to report a lost node agent.
constexpr milliseconds kTimeoutAfterDeath{300};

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
    if (cluster.death()) give_up = std::min(give_up, Clock::now() + kTimeoutAfterDeath);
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
void take_resolved_options(v1::JobSpec& spec) {
  const std::optional<CheckpointFile> file =
      newest_checkpoint(spec.out_dir(), [](const std::string& /*the_node_warns*/) {});
  if (!file) return;
  const Checkpoint& earlier = file->state();
  spec = with_choices(std::move(spec), parse_choices(earlier.choices));
  spec.set_revision(earlier.revision);
  // A run that left nothing to choose must get no choice of a later release.
  if (spec.chosen().empty() && earlier.revision >= 2) spec.add_chosen("revision");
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

/// Returns false if nobody reads it any more.
bool print_progress(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const std::string line =
      fmt::format(R"({{"done_batches": {}, "total_batches": {}, "epoch": {}, "loss": {}}})",
                  progress.done_batches(), progress.total_batches(), progress.epoch(),
                  std::isfinite(progress.loss()) ? fmt::to_string(progress.loss()) : "null");
  return std::puts(line.c_str()) >= 0 && std::fflush(stdout) == 0;
}

/// Keeps `job` up to date, so that the caller has the last word on it even if this throws.
void train_on(PrivateCluster& cluster, const TrainRequest& request,
              const std::stop_token& interrupt, OutFolder& out, v1::Job& job) {
  cluster.start(request.cluster, job.faults());
  const JobClient client(cluster.endpoint());
  const absl::Cleanup wait_for_save = [&] {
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
      if (request.json_progress && !print_progress(job)) client.request_cancel(id);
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

/// Starts a private coordinator and node agent, runs the job through their public API, and shows
/// it.
int run_train(TrainRequest request, const std::stop_token& interrupt) {
  say("millrace {}\n", version());
  v1::Job job;
  try {
    check_spec(request.spec);
    if (request.spec.resume()) take_resolved_options(request.spec);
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
  if (const Path page = Path(job.spec().out_dir()) / kReportFile;
      entry_exists(page) && !is_foreign_page(page))
    say("{}", row("report", "{}", page.native()));
  if (request.json) fmt::print("{}", result_json(job));
  return 0;
}

Path default_out_dir(const Path& dataset) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // The pid tells apart the runs that a script starts together.
  return Path("millrace-runs") /
         fmt::format("{}-{:%Y%m%d-%H%M%S}-{}", dataset.filename().native(), local, getpid());
}

v1::JobSpec with_full_paths(v1::JobSpec spec) {
  if (spec.resume() && spec.out_dir().empty())
    fail(Kind::kInvalid, "--resume needs --out, with the folder of the run to go on with.");
  // Absolute, since another process opens them.
  const Path dataset = full_path(spec.dataset());
  spec.set_dataset(dataset.native());
  spec.set_out_dir(
      full_path(spec.out_dir().empty() ? default_out_dir(dataset) : Path(spec.out_dir())).native());
  if (is_job_id(spec.init_from()) && !entry_exists(spec.init_from()))
    fail(Kind::kInvalid,
         "there is no run {} here. To start from a server's job, use `millrace submit`, or "
         "`millrace fetch` its model first.",
         spec.init_from());
  if (!spec.init_from().empty()) spec.set_init_from(full_path(spec.init_from()).native());
  if (!spec.init_from().empty() && is_within(spec.init_from(), spec.out_dir()))
    fail(Kind::kInvalid,
         "--init-from is in --out, which the run writes over. Choose another --out, or go on with "
         "that run by --resume.");
  return spec;
}

}  // namespace

void add_train_command(CLI::App& app, Commands& commands) {
  CLI::App& command = *app.add_subcommand("train", "Train a model on a dataset");
  const auto job =
      std::make_shared<JobFlags>(command, "A folder in GNNLab's layout",
                                 "Folder for the model and results [a new one in millrace-runs/]");
  const auto request = std::make_shared<TrainRequest>();
  ClusterOptions& cluster = request->cluster;
  command.add_flag("--dry-run,--validate-configs", request->dry_run,
                   "Show the plan, and run nothing");
  command.add_flag("--json", request->json, "Print the result on stdout as one JSON object");
  command.add_flag("--json-progress", request->json_progress,
                   "Print progress on stdout as lines of JSON, and stop if it is closed");
  command
      .add_option("--metrics-listen", cluster.metrics_listen,
                  "The coordinator's /metrics; the others use the same host [127.0.0.1:0]")
      ->type_name("HOST:PORT");
  command
      .add_option("--node-metrics-listen", cluster.node_metrics_listen, "The node agent's /metrics")
      ->type_name("HOST:PORT");
  command
      .add_option("--worker-metrics-ports", cluster.worker_metrics_ports,
                  "Ports for the trainers' /metrics, then the samplers'")
      ->type_name("FIRST-LAST");
  commands[&command] = [job, request](const std::stop_token& interrupt) {
    with_json_errors(request->json, [&] {
      request->spec = with_full_paths(job->spec());
      return 0;
    });
    return run_train(*request, interrupt);
  };
}

}  // namespace millrace

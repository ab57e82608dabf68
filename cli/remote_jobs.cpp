#include "cli/remote_jobs.h"

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "artifacts/checkpoint_folder.h"
#include "artifacts/out_folder.h"
#include "base/text.h"
#include "cli/dataset_text.h"
#include "cli/job_display.h"
#include "cli/program.h"
#include "cli/service_text.h"
#include "plan/prediction_plan.h"
#include "report/comparison.h"
#include "services/api/job_json.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/api/job_text.h"
#include "services/api/messages.h"
#include "services/api/prediction_spec.h"
#include "services/telemetry/event_file.h"

namespace millrace {
namespace {

/// The id of the job whose result is in the folder. Empty if there is none.
std::string job_in(const Path& folder) {
  if (!entry_exists(folder / "result.json")) return "";
  const auto result = nlohmann::json::parse(InputFile(folder / "result.json").read_text(16 * kMiB),
                                            nullptr, /*allow_exceptions=*/false);
  return result.contains("job_id") && result["job_id"].is_string()
             ? result["job_id"].get<std::string>()
             : "";
}

Comparison comparison_of(const v1::ListJobsResponse& list) {
  std::vector<ComparedRun> runs;
  for (const v1::Job& job : list.jobs()) {
    const std::string& name = job.spec().display_name();
    if (job.has_model())
      runs.push_back(
          {name.empty() ? job.id() : job.id() + " " + name, Figures::parse(result_json(job))});
  }
  return Comparison(std::move(runs));
}

}  // namespace

RemoteJobs::RemoteJobs(const Endpoint& server, bool json, std::stop_token interrupt)
    : client_(server),
      is_local_(server.address.is_loopback()),
      json_(json),
      interrupt_(std::move(interrupt)) {
  client_.greet([](const std::string& warning) { StatusLine().note("warning: " + warning); },
                interrupt_);
}

int RemoteJobs::submit(v1::JobSpec spec, const SubmitOptions& options) const {
  const LocalCopy copy{spec.out_dir().empty() ? Path() : full_path(spec.out_dir()),
                       spec.overwrite()};
  if (!copy.path.empty() && !options.wait && !options.dry_run) {
    fail(Kind::kInvalid,
         "--out needs --wait, since a server keeps a job's files in its own state folder. Without "
         "--wait, `millrace fetch JOB --out DIR` copies them later.");
  }
  if (!copy.path.empty() && spec.has_prediction()) {
    check_prediction_files(prediction_files(copy.path), copy.overwrite);
  } else if (!copy.path.empty()) {
    // With a request id, what is there may be this very job's.
    check_out_folder(copy.path,
                     copy.overwrite || (!options.request_id.empty() && !job_in(copy.path).empty()));
    if (!copy.overwrite) check_no_foreign_files(copy.path);
  }
  spec.clear_out_dir();
  spec.clear_overwrite();
  // On the server's own host, a path means what it means in the shell. Any other is from the data
  // root.
  change_paths(spec, [&](const std::string& path, std::string_view /*what*/) {
    std::error_code unknown;
    return is_local_ && std::filesystem::exists(path, unknown)
               ? std::filesystem::absolute(path).native()
               : path;
  });
  check_spec(spec);
  check_request_id(options.request_id);
  if (options.dry_run) {
    show_plan(client_.validate(spec, interrupt_), json_);
    return 0;
  }

  const v1::Job job = client_.submit(
      spec, options.request_id.empty() ? random_hex(32) : options.request_id, interrupt_);
  if (!json_) fmt::print("{}\n", job.id());
  std::fflush(stdout);
  if (options.wait) return watch(job.id(), copy);
  for (const std::string& warning : job.warnings()) say("warning: {}\n", warning);
  say("The job is {}. `millrace watch {}` follows it.\n", name_of(job.state()), job.id());
  if (json_) fmt::print("{}", job_json(job));
  return 0;
}

void RemoteJobs::list(const v1::ListJobsRequest& request, int limit, bool compares) const {
  const v1::ListJobsResponse list = client_.list(request, limit, interrupt_);
  if (!compares) {
    fmt::print("{}", json_ ? jobs_json(list) : jobs_table(list));
  } else if (json_) {
    print_json(comparison_of(list).json());
  } else {
    const std::string text = comparison_of(list).text();
    fmt::print("{}", text.empty() ? "No job has a model.\n" : text);
  }
  if (list.jobs_size() == limit && list.total_size() > limit)
    say("These are the newest {} of {}. --all lists every one.\n", commas(limit),
        counted(list.total_size(), "job"));
}

void RemoteJobs::status(const std::string& id) const {
  const v1::Job job = client_.get(id, interrupt_);
  fmt::print("{}", json_ ? job_json(job) : status_text(job));
}

int RemoteJobs::watch(const std::string& id, const LocalCopy& copy) const {
  v1::Job job;
  try {
    JobDisplay display(/*remote=*/true);
    client_.watch(id, 0, interrupt_, [&](const v1::WatchJobResponse& update) {
      job = update.job();
      display.show(update);
    });
  } catch (const Error& error) {
    if (error.kind() != Kind::kCancelled || job.id().empty()) throw;
    say("Job {0} goes on. `millrace watch {0}` follows it again, and `millrace cancel {0}` stops "
        "it.\n",
        id);
    if (json_) fmt::print("{}", job_json(job));
    return exit_status(Kind::kCancelled);
  }
  if (!copy.path.empty() && job.has_model() && !copy_files(id, copy).empty())
    job.mutable_spec()->set_out_dir(copy.path.native());
  const bool succeeded = job.state() == v1::JOB_STATE_SUCCEEDED;
  say("{}", succeeded ? summary_text(job) : saved_text(job));
  if (!copy.path.empty() && succeeded && job.has_predictions()) copy_predictions(job, copy);
  if (copy.path.empty() && (job.has_model() || (succeeded && job.has_predictions())))
    say("`millrace fetch {} --out DIR` copies its files from the server.\n", id);
  if (json_) fmt::print("{}", job_json(job));
  if (succeeded) return 0;
  const Error error = job.has_failure() ? from_message(job.failure())
                                        : Error(Kind::kFailed, "the job was cancelled.");
  say("error: {}\n", error.what());
  return exit_status(error.kind());
}

void RemoteJobs::cancel(const std::vector<std::string>& ids) const {
  // The queued ones go first, or they would start in the others' place.
  std::multimap<v1::JobState, std::string> by_state;
  for (const std::string& id : ids) by_state.emplace(client_.get(id, interrupt_).state(), id);
  v1::ListJobsResponse list;
  for (const auto& [state, id] : by_state) *list.add_jobs() = client_.cancel(id, interrupt_);
  for (v1::Job& job : *list.mutable_jobs()) {
    if (is_final(job.state())) continue;
    client_.watch(std::string(job.id()), job.last_sequence(), interrupt_,
                  [&](const v1::WatchJobResponse& update) { job = update.job(); });
  }
  list.set_total_size(list.jobs_size());
  fmt::print("{}", json_ ? jobs_json(list) : jobs_table(list));
}

void RemoteJobs::remove(const std::vector<std::string>& ids) const {
  const std::set<std::string> unique(ids.begin(), ids.end());
  for (const std::string& id : unique) {
    if (const v1::JobState state = client_.get(id, interrupt_).state(); !is_final(state))
      fail(Kind::kNotNow, "job {} is {}. Cancel it first. Nothing was deleted.", id,
           name_of(state));
  }
  v1::ListJobsRequest unfinished;
  for (const v1::JobState state : job_states()) {
    if (!is_final(state)) unfinished.add_states(state);
  }
  const v1::ListJobsResponse others = client_.list(unfinished, INT32_MAX, interrupt_);
  for (const v1::Job& other : others.jobs()) {
    if (const std::string& id = other.spec().prediction().job_id(); unique.contains(id))
      fail(Kind::kNotNow, "job {} predicts with the model of job {}. Nothing was deleted.",
           other.id(), id);
  }
  for (const std::string& id : unique) {
    client_.remove(id, interrupt_);
    if (!json_) fmt::print("deleted {}\n", id);
  }
  if (json_) fmt::print("{}", names_json("deleted", {unique.begin(), unique.end()}));
}

void RemoteJobs::log(const std::string& id) const {
  const v1::ListLogEntriesResponse list = client_.log(id, interrupt_);
  fmt::print("{}", json_ ? log_json(list) : log_text(list));
}

void RemoteJobs::fetch(const std::string& id, LocalCopy copy) const {
  const v1::Job job = client_.get(id, interrupt_);
  copy.path = full_path(copy.path.empty() ? Path("millrace-runs") / id : copy.path);
  const std::vector<std::string> files = copy_files(id, copy);
  if (files.empty())
    fail(Kind::kNotNow, "job {} is {}, and has left no files.", id, name_of(job.state()));
  if (!is_final(job.state()))
    say("warning: the job is still {}, so these are its files so far.\n", name_of(job.state()));
  if (json_) {
    fmt::print("{}", names_json("files", files));
    return;
  }
  for (const std::string& file : files) fmt::print("{}\n", file);
}

void RemoteJobs::nodes() const {
  const v1::ListNodesResponse list = client_.nodes(interrupt_);
  fmt::print("{}", json_ ? nodes_json(list) : nodes_table(list));
}

void RemoteJobs::copy_predictions(v1::Job& job, const LocalCopy& copy) const {
  const std::vector<Path> names = prediction_artifacts(job.spec().prediction());
  const std::vector<Path> files = prediction_files(copy.path);
  check_prediction_files(files, copy.overwrite);
  for (std::size_t i = files.size(); i-- > 0;) {
    client_.download(job.id(), names.at(i), files[i], interrupt_);
    job.mutable_predictions()->set_files(static_cast<int>(i), files[i].native());
    say("{}", row("saved", "{}", files[i].native()));
  }
}

std::vector<std::string> RemoteJobs::copy_files(const std::string& id,
                                                const LocalCopy& copy) const {
  const v1::ListArtifactsResponse list = client_.artifacts(id, interrupt_);
  std::vector<std::string> files;
  if (list.artifacts().empty()) return files;
  // An earlier run's files must not pass for this job's.
  for (const std::string name :
       {kModelFile, "result.json", "predictions.csv", "predictions.parquet", "predictions.npy"}) {
    if (entry_exists(copy.path / name) &&
        std::ranges::count(list.artifacts(), name, &v1::Artifact::name) == 0)
      fail(Kind::kInvalid, "job {} has no {}, and {} has another run's. Choose another --out.", id,
           name, copy.path.native());
  }
  const bool is_new = job_in(copy.path) != id;
  if (is_new && !copy.overwrite) check_no_foreign_files(copy.path);
  const UniqueFd lock = lock_out_folder(copy.path, copy.overwrite || !is_new);
  const bool predictions = list.artifacts(0).name().starts_with("predictions.");
  if (is_new && predictions) {
    std::vector<Path> wanted;
    for (const v1::Artifact& artifact : list.artifacts())
      wanted.push_back(copy.path / artifact.name());
    check_prediction_files(wanted, copy.overwrite);
  } else if (is_new) {
    remove_checkpoints(copy.path);
    remove_event_files(copy.path);
    remove_reports(copy.path);
  }
  for (const v1::Artifact& artifact : list.artifacts()) {
    try {
      const Path file = current_path(lock.get()) / artifact.name();
      if (artifact.name() == kReportFile && is_foreign_page(file)) continue;
      client_.download(id, artifact.name(), file, interrupt_);
      files.push_back(file);
    } catch (const Error& error) {
      // A running job's older checkpoints and curves make way for new ones.
      const bool passing = checkpoint_steps(artifact.name()) || is_event_file(artifact.name());
      if (error.kind() != Kind::kNotFound || !passing) throw;
    }
  }
  return files;
}

}  // namespace millrace

#include "cli/service_commands.h"

#include <absl/strings/ascii.h>

#include "base/text.h"
#include "cli/program.h"
#include "services/api/plain_text.h"
#include "services/program/flags.h"

namespace millrace {
namespace {

/// For a command that fails only by throwing.
template <class Work>
auto succeeding(Work work) {
  return [work](const RemoteJobs& jobs) {
    work(jobs);
    return 0;
  };
}

v1::ListJobsRequest listing_of(const std::vector<std::string>& states) {
  v1::ListJobsRequest request;
  for (const std::string& name : states) {
    v1::JobState state{};
    if (!v1::JobState_Parse("JOB_STATE_" + absl::AsciiStrToUpper(name), &state))
      fail(Kind::kInvalid,
           "--state is {}, and the states are queued, loading, running, succeeded, failed and "
           "cancelled.",
           excerpt(name));
    request.add_states(state);
  }
  return request;
}

}  // namespace

ServiceCommands::ServiceCommands(CLI::App& app) {
  const auto of_one = [this](CLI::App& command) -> CLI::App& {
    command.add_option("JOB", id_, "The job's id")->required()->type_name("");
    return command;
  };
  const auto of_several = [this](CLI::App& command) {
    command.add_option("JOB", ids_, "The jobs' ids")
        ->required()
        ->type_name("")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  };
  add_submit(app);
  add_jobs(app);
  of_one(add(app, "status", "Show a job as it stands",
             succeeding([this](const RemoteJobs& jobs) { jobs.status(id_); })));
  of_one(add(app, "watch", "Follow a job to its end, and exit as it does",
             [this](const RemoteJobs& jobs) { return jobs.watch(id_); }));
  of_one(add(app, "logs", "Print what has happened to a job",
             succeeding([this](const RemoteJobs& jobs) { jobs.log(id_); })));
  CLI::App& fetch = of_one(
      add(app, "fetch", "Copy a job's model or predictions, and its results, to this host",
          succeeding([this](const RemoteJobs& jobs) { jobs.fetch(id_, {out_, overwrite_}); })));
  fetch.add_option("--out", out_, "The folder for them [millrace-runs/JOB]")->type_name("DIR");
  fetch.add_flag("--overwrite", overwrite_, "Replace a model in --out");
  of_several(add(app, "cancel", "Stop jobs, and keep what they have learnt",
                 succeeding([this](const RemoteJobs& jobs) { jobs.cancel(ids_); })));
  of_several(add(app, "delete", "Remove jobs that have ended, with their files",
                 succeeding([this](const RemoteJobs& jobs) { jobs.remove(ids_); })));
  add(app, "nodes", "List the hosts that run jobs",
      succeeding([](const RemoteJobs& jobs) { jobs.nodes(); }));
}

CLI::App& ServiceCommands::add(CLI::App& app, const std::string& name, const std::string& help,
                               Action action) {
  CLI::App& command = *app.add_subcommand(name, help)->group(kServiceGroup);
  command.add_flag("--json", json_, "Print one JSON object on stdout");
  server_.add_to(command);
  commands_.emplace_back(&command, std::move(action));
  return command;
}

void ServiceCommands::add_submit(CLI::App& app) {
  submit_ = &add(app, "submit", "Queue a job, and print its id",
                 [this](const RemoteJobs& jobs) { return jobs.submit(spec_, submission_); });
  add_submit_flags(*submit_, submission_);
  job_.emplace(*submit_, "A folder under the server's data root",
               "With --wait, a folder on this host to copy the model and results to");
}

void ServiceCommands::add_jobs(CLI::App& app) {
  CLI::App& command =
      add(app, "jobs", "List jobs, the newest first",
          succeeding([this](const RemoteJobs& jobs) { jobs.list(listing_of(states_), limit_); }));
  command.add_option("--state", states_, "Only those in these states, as in queued,running")
      ->delimiter(',')
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name("queued|loading|running|succeeded|failed|cancelled");
  CLI::Option* const limit = decimal(command.add_option("--limit", limit_, "The most to list"))
                                 ->check(CLI::Range(1, INT32_MAX).description(""))
                                 ->type_name("N")
                                 ->capture_default_str();
  command.add_flag_callback(
             "--all", [this] { limit_ = INT32_MAX; }, "List every one")
      ->excludes(limit);
}

std::optional<int> ServiceCommands::run(const std::stop_token& interrupt) {
  const auto chosen =
      std::ranges::find_if(commands_, [](const auto& command) { return command.first->parsed(); });
  if (chosen == commands_.end()) return std::nullopt;
  return with_json_errors(json_, [&] {
    if (job_ && submit_->parsed()) spec_ = job_->spec();
    // A string that is not UTF-8 cannot be sent.
    for (const std::string& id : ids_) check_label("the job's id", id, 100);
    check_label("the job's id", id_, 100);

    return chosen->second(RemoteJobs(server_.endpoint(), json_, interrupt));
  });
}

}  // namespace millrace

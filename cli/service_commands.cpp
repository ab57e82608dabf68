#include <absl/strings/ascii.h>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/program.h"
#include "cli/server_flags.h"
#include "services/api/plain_text.h"
#include "services/program/flags.h"

namespace millrace {
namespace {

struct ClientFlags {
  ServerFlags server;
  bool json = false;
  std::optional<JobFlags> job;
  v1::JobSpec spec;
  SubmitOptions submission;
  std::string id;
  std::vector<std::string> ids;
  std::vector<std::string> states;
  int limit = 50;
  std::string out;
  bool overwrite = false;
  bool compare = false;
};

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

void add_service_commands(CLI::App& app, Commands& commands) {
  const auto owner = std::make_shared<ClientFlags>();
  ClientFlags& flags = *owner;
  // An action returns the exit status, or nothing if it fails only by throwing.
  const auto add = [&](const std::string& name, const std::string& help, auto action) {
    CLI::App* const command = app.add_subcommand(name, help)->group(kServiceGroup);
    command->add_flag("--json", flags.json, "Print one JSON object on stdout");
    flags.server.add_to(*command);
    commands[command] = [owner, name, action](const std::stop_token& interrupt) {
      return with_json_errors(owner->json, [&] {
        if (owner->job && name == "submit") owner->spec = owner->job->spec();
        // A string that is not UTF-8 cannot be sent.
        for (const std::string& id : owner->ids) check_label("the job's id", id, 100);
        check_label("the job's id", owner->id, 100);
        const RemoteJobs jobs(owner->server.endpoint(), owner->json, interrupt);
        if constexpr (std::is_void_v<decltype(action(jobs))>) {
          action(jobs);
          return 0;
        } else {
          return action(jobs);
        }
      });
    };
    return command;
  };

  CLI::App* const submit =
      add("submit", "Queue a job, and print its id",
          [&](const RemoteJobs& jobs) { return jobs.submit(flags.spec, flags.submission); });
  add_submit_flags(*submit, flags.submission);
  flags.job.emplace(*submit, "A folder under the server's data root",
                    "With --wait, a folder on this host to copy the model and results to");

  CLI::App* const list = add("jobs", "List jobs, the newest first", [&](const RemoteJobs& jobs) {
    jobs.list(listing_of(flags.states), flags.limit, flags.compare);
  });
  list->add_flag("--compare", flags.compare,
                 "Rank those with a model by validation, with the options that differ");
  list->add_option("--state", flags.states, "Only those in these states, as in queued,running")
      ->delimiter(',')
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name("queued|loading|running|succeeded|failed|cancelled");
  CLI::Option* const limit = decimal(list->add_option("--limit", flags.limit, "The most to list"))
                                 ->check(CLI::Range(1, INT32_MAX).description(""))
                                 ->type_name("N")
                                 ->capture_default_str();
  list->add_flag_callback(
          "--all", [&] { flags.limit = INT32_MAX; }, "List every one")
      ->excludes(limit);

  const std::array of_one{
      add("status", "Show a job as it stands",
          [&](const RemoteJobs& jobs) { jobs.status(flags.id); }),
      add("watch", "Follow a job to its end, and exit as it does",
          [&](const RemoteJobs& jobs) { return jobs.watch(flags.id); }),
      add("logs", "Print what has happened to a job",
          [&](const RemoteJobs& jobs) { jobs.log(flags.id); }),
      add("fetch", "Copy a job's model or predictions, and its results, to this host",
          [&](const RemoteJobs& jobs) { jobs.fetch(flags.id, {flags.out, flags.overwrite}); })};
  for (CLI::App* const command : of_one)
    command->add_option("JOB", flags.id, "The job's id")->required()->type_name("");
  CLI::App& fetch = *of_one.back();
  fetch.add_option("--out", flags.out, "The folder for them [millrace-runs/JOB]")->type_name("DIR");
  fetch.add_flag("--overwrite", flags.overwrite, "Replace a model in --out");

  for (CLI::App* const command : {add("cancel", "Stop jobs, and keep what they have learnt",
                                      [&](const RemoteJobs& jobs) { jobs.cancel(flags.ids); }),
                                  add("delete", "Remove jobs that have ended, with their files",
                                      [&](const RemoteJobs& jobs) { jobs.remove(flags.ids); })}) {
    command->add_option("JOB", flags.ids, "The jobs' ids")
        ->required()
        ->type_name("")
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
  }
  add("nodes", "List the hosts that run jobs", [](const RemoteJobs& jobs) { jobs.nodes(); });
}

}  // namespace millrace

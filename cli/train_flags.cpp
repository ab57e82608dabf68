#include <fmt/chrono.h>
#include <unistd.h>

#include <ctime>

#include "cli/commands.h"
#include "cli/job_flags.h"
#include "cli/program.h"
#include "cli/train_command.h"
#include "services/api/job_spec.h"

namespace millrace {
namespace {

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
  command
      .add_option("--metrics-listen", cluster.metrics_listen,
                  "The coordinator's /metrics; the others use the same host [127.0.0.1:0]")
      ->type_name("HOST:PORT");
  command.add_option("--node-metrics-listen", cluster.node_metrics_listen, "The node's /metrics")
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

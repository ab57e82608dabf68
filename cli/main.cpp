#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdio>
#include <stop_token>

#include "base/error.h"
#include "base/signals.h"
#include "base/version.h"
#include "cli/dataset_commands.h"
#include "cli/doctor_command.h"
#include "cli/say.h"
#include "cli/train_command.h"
#include "cli/train_flags.h"
#include "services/common/job_json.h"

namespace millrace {
namespace {

/// The command as far as it was understood, to point at the right help.
std::string command_so_far(const CLI::App& app) {
  std::string words = app.get_name();
  for (const CLI::App* level = &app; !level->get_subcommands().empty();) {
    level = level->get_subcommands().front();
    words += " " + level->get_name();
  }
  return words;
}

/// Returns false if the command line asked only for the help or the version, which it prints.
bool parse(CLI::App& app, int argc, char** argv) {
  try {
    app.parse(argc, argv);
    return true;
  } catch (const CLI::Success& done) {
    app.exit(done);
    return false;
  } catch (const CLI::ParseError& error) {
    fail(Kind::kInvalid, "{}\nRun `{} --help` for the options.", error.what(), command_so_far(app));
  }
}

int run(int argc, char** argv) {
  std::stop_source interrupt;
  // SIGINT even if it is ignored, as it is for any job that a script starts in the background.
  std::vector<int> signals = stop_signals();
  signals.push_back(SIGINT);
  Stopwatch since_first;
  const SignalWatcher watcher(signals, [&](int signal) {
    // A second Ctrl-C quits at once, but not the copy of a signal sent to the whole group as well.
    if (interrupt.request_stop()) since_first.lap();
    if (signal == SIGINT && since_first.seconds() > 1) {
      say("\nquit without saving\n");
      _exit(exit_status(Kind::kCancelled));
    }
  });
  // A write to a closed pipe, or past `ulimit -f`, then fails instead of killing the job.
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);

  CLI::App app("Millrace trains graph neural networks on large graphs.", "millrace");
  app.set_version_flag("--version", fmt::format("millrace {}", version()));
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.require_subcommand(0, 1);
  CLI::App& train = *app.add_subcommand("train", "Train a model on a dataset");
  TrainFlags train_flags(train);  // NOLINT(misc-const-correctness): parsing writes into it.
  CLI::App& dataset = *app.add_subcommand("dataset", "Generate, describe or check a dataset");
  DatasetCommands dataset_commands(dataset);  // NOLINT(misc-const-correctness): likewise.
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Show versions, devices and limits, and test each device");
  const CLI::Option& doctor_json =
      *doctor.add_flag("--json", "Print the report as one JSON object");
  std::optional<TrainRequest> request;
  try {
    if (!parse(app, argc, argv)) return 0;
    if (train.parsed()) request = train_flags.request();
  } catch (const Error& error) {
    if (std::count(argv, argv + argc, std::string_view("--json")) > 0)
      fmt::print("{}", error_json(error));
    throw;
  }

  if (request) return run_train(*request, interrupt.get_token());
  if (dataset.parsed()) return dataset_commands.run(interrupt.get_token());
  if (doctor.parsed()) return run_doctor(doctor_json.count() > 0, interrupt.get_token());
  say("{}", app.help());
  return exit_status(Kind::kInvalid);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    const int status = millrace::run(argc, argv);
    if (std::fflush(stdout) != 0)
      millrace::fail_errno(millrace::Kind::kFailed, "write to", "stdout");
    return status;
  } catch (...) {
    return millrace::report_current_error();
  }
}

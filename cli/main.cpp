#include <CLI/CLI.hpp>
#include <cstdio>
#include <stop_token>

#include "base/error.h"
#include "base/signals.h"
#include "base/version.h"
#include "cli/dataset_commands.h"
#include "cli/train_command.h"
#include "cli/train_flags.h"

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

int run(int argc, char** argv) {
  std::stop_source interrupt;
  // SIGINT even if it is ignored, as it is for any job that a script starts in the background.
  std::vector<int> signals = stop_signals();
  signals.push_back(SIGINT);
  const SignalWatcher watcher(signals, [&](int /*signal*/) { interrupt.request_stop(); });
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails with a message.

  CLI::App app("Millrace trains graph neural networks on large graphs.", "millrace");
  app.set_version_flag("--version", fmt::format("millrace {}", version()));
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.require_subcommand(0, 1);
  CLI::App& train = *app.add_subcommand("train", "Train a model on a dataset");
  TrainFlags train_flags(train);
  CLI::App& dataset = *app.add_subcommand("dataset", "Generate, describe or check a dataset");
  DatasetCommands dataset_commands(dataset);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& done) {
    return app.exit(done);
  } catch (const CLI::ParseError& error) {
    fail(Kind::kInvalid, "{}\nRun `{} --help` for the options.", error.what(), command_so_far(app));
  }

  if (train.parsed()) return run_train(train_flags.request(), interrupt.get_token());
  if (dataset.parsed()) return dataset_commands.run(interrupt.get_token());
  std::fputs(app.help().c_str(), stderr);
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

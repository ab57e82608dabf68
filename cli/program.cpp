#include "cli/program.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/clock.h"
#include "base/error.h"
#include "base/signals.h"
#include "cli/completion.h"
#include "services/api/job_json.h"
#include "services/program/service_main.h"
#include "services/telemetry/logging.h"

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

int run_watched(const std::function<int(const std::stop_token&)>& run) {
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

  std::signal(SIGBUS, [](int /*signal*/) {
    constexpr std::string_view kCause =
        "\nerror: a dataset file was cut short while it was in use, or its disk cannot be read.\n";
    std::ignore = write(STDERR_FILENO, kCause.data(), kCause.size());
    _exit(1);
  });
  return run(interrupt.get_token());
}

}  // namespace

int run_program(const std::function<int(const std::stop_token&)>& run) {
  try {
    const int status = run_watched(run);
    if (std::fflush(stdout) != 0) fail_errno(Kind::kFailed, "write to", "stdout");
    return status;
  } catch (...) {
    return log_current_error();
  }
}

int with_json_errors(bool json, const std::function<int()>& run) {
  try {
    return run();
  } catch (...) {
    if (json) fmt::print("{}", error_json(current_error()));
    throw;
  }
}

bool parse(CLI::App& app, int argc, char** argv, const std::function<void()>& settle) {
  if (argc > 2 && argv[1] == kCompleteCommand) {
    fmt::print("{}", completions(app, {argv + 2, argv + argc}));
    return false;
  }
  try {
    try {
      app.parse(argc, argv);
    } catch (const CLI::Success& done) {
      app.exit(done);
      return false;
    } catch (const CLI::ParseError& error) {
      fail(Kind::kInvalid, "{}\nRun `{} --help` for the options.", safe_message(app, error),
           command_so_far(app));
    }
    settle();
    return true;
  } catch (const Error& error) {
    if (std::count(argv, argv + argc, std::string_view("--json")) > 0)
      fmt::print("{}", error_json(error));
    throw;
  }
}

}  // namespace millrace

#pragma once

#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <functional>
#include <stop_token>
#include <utility>

namespace millrace {

/// The body of a command-line program's `main`. Ctrl-C and SIGTERM request the stop, and an
/// exception becomes a message and an exit status.
int run_program(const std::function<int(const std::stop_token& interrupt)>& run);

/// Returns false if the command line asked only for the help, the version or completions, which it
/// prints. Then calls `settle`. If either finds a fault and --json was given, prints that as JSON
/// too.
bool parse(CLI::App& app, int argc, char** argv, const std::function<void()>& settle = [] {});

/// Returns what `run` does. With `json`, what it throws is printed as JSON too.
int with_json_errors(bool json, const std::function<int()>& run);

/// Prints to stderr. A reader that has gone, as `head` does, is no reason to stop a job.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  std::fputs(fmt::format(format, std::forward<Args>(args)...).c_str(), stderr);
}

}  // namespace millrace

#include "services/program/service_main.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/file.h"
#include "base/text.h"
#include "base/version.h"
#include "services/telemetry/logging.h"

namespace millrace {

std::string safe_message(const CLI::App& app, const CLI::ParseError& error) {
  if (error.get_name() != "ExtrasError") return error.what();
  for (const std::string& word : app.remaining(/*recurse=*/true)) {
    if (word.starts_with('-') || word.find('=') != std::string::npos)
      return fmt::format("There is no flag {}.",
                         excerpt(word.substr(0, word.find_first_of("=: "))));
  }
  return error.what();
}

std::optional<int> ServiceMain::start(CLI::App& app, int argc, char** argv) {
  app.set_version_flag("--version", full_version());
  app.add_option("--metrics-listen", metrics_listen, "Where to serve /metrics")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  LogFlags log;
  log.add_to(app);
  app.add_flag("--private", is_private)->group("");
  app.add_option("--ready-fd", ready_fd)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    fmt::print(stderr, "{}\nRun with --help for the options.\n", safe_message(app, error));
    return 2;
  }
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  raise_file_limit();
  log.start(app.get_name());
  return std::nullopt;
}

void ServiceMain::announce(const std::string& text) {
  if (ready_fd < 0) return;
  const UniqueFd ready(std::exchange(ready_fd, -1));
  if (write(ready.get(), text.data(), text.size()) < 0)
    fail_errno(Kind::kFailed, "write", "--ready-fd");
}

}  // namespace millrace

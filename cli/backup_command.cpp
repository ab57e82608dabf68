#include <fmt/format.h>

#include "base/text.h"
#include "cli/commands.h"
#include "services/program/service_flags.h"
#include "services/state/backup.h"

namespace millrace {

void add_backup_command(CLI::App& app, Commands& commands) {
  CLI::App& command =
      *app.add_subcommand("backup", "Copy a server's jobs and their files, even while it runs")
           ->group(kServiceGroup);
  const auto out = std::make_shared<std::string>();
  const auto state = std::make_shared<std::string>(CoordinatorFlags::kDefaultState);
  command.add_option("OUT", *out, "A new or empty folder")->required()->type_name("");
  command.add_option("--state", *state, "The server's state folder")
      ->type_name("DIR")
      ->capture_default_str();
  commands[&command] = [out, state](const std::stop_token& interrupt) {
    const Backup done = back_up(*state, *out, interrupt);
    fmt::print("{} has {}, in {}. To restore them, serve with a copy of it as --state.\n", *out,
               counted(done.jobs, "job"), human_bytes(done.bytes));
    return 0;
  };
}

}  // namespace millrace

#include "cli/backup_command.h"

#include <fmt/format.h>

#include "base/text.h"
#include "services/state/backup.h"

namespace millrace {

BackupCommand::BackupCommand(CLI::App& command) {
  command.add_option("OUT", out_, "A new or empty folder")->required()->type_name("");
  command.add_option("--state", state_, "The server's state folder")
      ->type_name("DIR")
      ->capture_default_str();
}

int BackupCommand::run(const std::stop_token& interrupt) const {
  const Backup done = back_up(state_, out_, interrupt);
  fmt::print("{} has {}, in {}. To restore them, serve with a copy of it as --state.\n", out_,
             counted(done.jobs, "job"), human_bytes(done.bytes));
  return 0;
}

}  // namespace millrace

#include <unistd.h>

#include "base/child_process.h"
#include "base/error.h"
#include "base/version.h"
#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/program.h"
#include "services/program/service_flags.h"

namespace millrace {
namespace {

/// Importing, predicting, evaluating and scoring are programs of their own, so that no other
/// command pays for loading Arrow or libtorch.
void hand_over(std::span<char*> words) {
  const auto command = words.subspan(words.size() > 1 && words[1] == kCompleteCommand ? 1 : 0);
  // The last word of a completion may be only the start of another.
  const auto is = [&](std::size_t place, std::string_view name) {
    return place < command.size() && command[place] == name;
  };
  const bool is_whole = command.size() > 2 || command.size() == words.size();
  const char* name = nullptr;
  if (is_whole && is(1, kPredictCommand.name)) name = "millrace-predict";
  if (is_whole && is(1, kEvaluateCommand.name)) name = "millrace-evaluate";
  if (is_whole && is(1, kServeModelCommand.name)) name = "millrace-scorer";
  const bool imports =
      is(1, "dataset") &&
      (is(2, kImportCommand.name) || is(2, kSchemaCommand.name) || is(2, kConvertCommand.name));
  if (imports) name = "millrace-import";
  if (!name) return;
  const Path program = sibling_program(name);
  execv(program.c_str(), words.data());
  fail_errno(Kind::kFailed, "run", program.native());
}

int run(int argc, char** argv, const std::stop_token& interrupt) {
  hand_over({argv, argv + argc});
  CLI::App app("Millrace trains graph neural networks on large graphs.", "millrace");
  app.set_version_flag("--version", fmt::format("millrace {}", full_version()));
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  app.require_subcommand(0, 1);
  refuse_token_flag(app);
  Commands commands;
  add_train_command(app, commands);
  kPredictCommand.add_to(app);
  kEvaluateCommand.add_to(app);
  for (const auto add : {add_compare_command, add_dataset_commands, add_doctor_command,
                         add_serve_command, add_service_commands, add_backup_command})
    add(app, commands);
  kServeModelCommand.add_to(app).group(kServiceGroup);
  if (!parse(app, argc, argv)) return 0;
  for (const auto& [command, action] : commands) {
    if (command->parsed()) return action(interrupt);
  }
  say("{}", app.help());
  return exit_status(Kind::kInvalid);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  return millrace::run_program(
      [&](const std::stop_token& interrupt) { return millrace::run(argc, argv, interrupt); });
}

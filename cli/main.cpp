#include <unistd.h>

#include "base/child_process.h"
#include "base/error.h"
#include "base/version.h"
#include "cli/backup_command.h"
#include "cli/completion.h"
#include "cli/dataset_commands.h"
#include "cli/doctor_command.h"
#include "cli/predict_command.h"
#include "cli/program.h"
#include "cli/say.h"
#include "cli/serve_command.h"
#include "cli/service_commands.h"
#include "cli/train_command.h"
#include "cli/train_flags.h"

namespace millrace {
namespace {

/// Importing and predicting are programs of their own, so that no other command pays for loading
/// Arrow or libtorch.
void hand_over(std::span<char*> words) {
  const auto command = words.subspan(words.size() > 1 && words[1] == kCompleteCommand ? 1 : 0);
  // The last word of a completion may be only the start of another.
  const bool predicts = command.size() > (command.size() < words.size() ? 2 : 1) &&
                        command[1] == std::string_view(kPredictCommand);
  const bool imports = command.size() > 2 && command[1] == std::string_view("dataset") &&
                       std::ranges::count(kImportCommands, command[2], &ImportCommand::name) > 0;
  if (!predicts && !imports) return;
  const Path program = sibling_program(predicts ? "millrace-predict" : "millrace-import");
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
  CLI::App& train = *app.add_subcommand("train", "Train a model on a dataset");
  TrainFlags train_flags(train);
  app.add_subcommand(kPredictCommand, kPredictHelp);
  CLI::App& dataset =
      *app.add_subcommand("dataset", "Import, generate, describe or check a dataset");
  // NOLINTNEXTLINE(misc-const-correctness): parsing writes into it.
  DatasetCommands dataset_commands(dataset);
  CLI::App& doctor =
      *app.add_subcommand("doctor", "Show versions, devices and limits, and test each device");
  const CLI::Option& doctor_json =
      *doctor.add_flag("--json", "Print the report as one JSON object");
  CLI::App& serve =
      *app.add_subcommand("serve", "Run a coordinator and a node, and take jobs over gRPC")
           ->group(kServiceGroup);
  ServeCommand serve_command(serve);  // NOLINT(misc-const-correctness): likewise.
  ServiceCommands service_commands(app);
  CLI::App& backup =
      *app.add_subcommand("backup", "Copy a server's jobs and their files, even while it runs")
           ->group(kServiceGroup);
  BackupCommand backup_command(backup);  // NOLINT(misc-const-correctness): likewise.
  std::optional<TrainRequest> request;
  const auto settle = [&] {
    if (train.parsed()) request = train_flags.request();
  };
  if (!parse(app, argc, argv, settle)) return 0;

  if (request) return run_train(*request, interrupt);
  if (serve.parsed()) return serve_command.run(interrupt);
  if (backup.parsed()) return backup_command.run(interrupt);
  if (const std::optional<int> status = service_commands.run(interrupt)) return *status;
  if (dataset.parsed()) return dataset_commands.run(interrupt);
  if (doctor.parsed()) return run_doctor(doctor_json.count() > 0, interrupt);
  say("{}", app.help());
  return exit_status(Kind::kInvalid);
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  return millrace::run_program(
      [&](const std::stop_token& interrupt) { return millrace::run(argc, argv, interrupt); });
}

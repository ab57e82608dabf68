#include <absl/strings/str_split.h>

#include "base/arithmetic.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/dataset_text.h"
#include "cli/program.h"
#include "report/comparison.h"

namespace millrace {
namespace {

struct CompareFlags {
  std::vector<std::string> runs;
  std::string report = "comparison.html";
  bool json = false;
};

std::vector<Figures> read_history(const Path& run) {
  std::vector<Figures> epochs;
  if (!std::filesystem::is_directory(run) || !entry_exists(run / "history.jsonl")) return epochs;
  const std::string text = InputFile(run / "history.jsonl").read_text(1024 * kMiB);
  for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    if (json_depth(line) <= 4)
      epochs.push_back(Figures::parse(line, nullptr, /*allow_exceptions=*/false));
  }
  return epochs;
}

int compare_runs(const CompareFlags& flags) {
  std::vector<ComparedRun> runs;
  runs.reserve(flags.runs.size());
  for (const std::string& run : flags.runs)
    runs.push_back({run, read_result(run), read_history(run)});
  const Comparison comparison(std::move(runs));
  check_page_file(flags.report);
  write_page(flags.report, comparison.page());
  if (flags.json) {
    print_json(comparison.json());
  } else {
    fmt::print("{}", comparison.text());
    std::fflush(stdout);
  }
  say("\nreport    {}\n", flags.report);
  return 0;
}

}  // namespace

void add_compare_command(CLI::App& app, Commands& commands) {
  const auto flags = std::make_shared<CompareFlags>();
  CLI::App* const command =
      app.add_subcommand("compare", "Set runs side by side, ranked by validation");
  command->add_option("RUN", flags->runs, "The runs' folders")
      ->required()
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->type_name("");
  command->add_option("--report", flags->report, "The page to write [comparison.html]")
      ->type_name("FILE");
  command->add_flag("--json", flags->json, "Print the ranking on stdout as one JSON object");
  commands[command] = [flags](const std::stop_token& /*interrupt*/) {
    return with_json_errors(flags->json, [&] { return compare_runs(*flags); });
  };
}

}  // namespace millrace

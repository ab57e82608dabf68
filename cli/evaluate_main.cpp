#include "base/host.h"
#include "cli/commands.h"
#include "cli/dataset_text.h"
#include "cli/program.h"
#include "cli/status_line.h"
#include "evaluation/evaluate.h"
#include "report/reports.h"
#include "services/program/flags.h"

namespace millrace {
namespace {

struct Request {
  EvaluationRequest evaluation;
  std::string run;
  std::string dataset;
  std::string report;
  std::optional<int> threads;
  bool json = false;
};

void add_flags(CLI::App& command, Request& request) {
  // An empty value is usually a shell variable that was never set.
  const auto not_empty = [](const std::string& given) {
    return std::string(given.empty() ? "it is empty" : "");
  };
  command.add_option("RUN", request.run, "A run's folder")
      ->type_name("")
      ->check(not_empty)
      ->required();
  command.add_option("--dataset", request.dataset, "Newer data, with the same columns [the run's]")
      ->type_name("DIR")
      ->check(not_empty);
  command.add_flag("--baselines", request.evaluation.baselines,
                   "Also train the same model without the graph");
  command.add_flag("--importance", request.evaluation.importance,
                   "Shuffle each column and relation, to see what the model depends on");
  command.add_option("--report", request.report, "The page to write [RUN/evaluation.html]")
      ->type_name("FILE")
      ->check(not_empty);
  decimal(command.add_option("--threads", request.threads, "Threads on the CPU [the cores]"))
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  sized(command.add_option("--memory-limit", request.evaluation.memory_limit,
                           "Plan within this much memory, as in 8G"));
  command.add_flag("--json", request.json, "Print the figures on stdout as one JSON object");
}

std::string evaluation_text(const Figures& figures) {
  constexpr std::size_t kMostShown = 10;
  const Verdict verdict = verdict_of(figures);
  std::string text = verdict.headline + ".\n";
  for (const std::string& sentence : verdict.sentences) text += sentence + "\n";
  text += "\n" + measures_table(figures).text();
  for (const std::string kind : {"column", "relation"}) {
    const Figures& all = part_at(figures, "/importance/" + kind + "s");
    TextTable table{{{kind, text_at(figures, "/importance/metric") + " lost when shuffled"}}};
    for (std::size_t i = 0; i < std::min(all.size(), kMostShown); ++i)
      table.rows.push_back({all[i].at("name"), cost_text(all[i].at("cost"))});
    if (!all.empty()) text += "\n" + table.text();
  }
  return text;
}

void evaluate_and_show(Request request, const std::stop_token& interrupt) {
  request.evaluation.run = request.run;
  request.evaluation.dataset = request.dataset;
  request.evaluation.threads = request.threads.value_or(available_cores());
  read_result(request.run);  // A wrong run is the likelier cause of a page that cannot be written.
  const Path folder = std::filesystem::is_directory(request.run) ? Path(request.run)
                                                                 : Path(request.run).parent_path();
  const Path page = request.report.empty() ? folder / kEvaluationFile : Path(request.report);
  check_page_file(page);
  Figures figures = [&] {
    StatusLine line;
    return evaluate(request.evaluation, interrupt, [&](const std::string& stage, double share) {
      line.show("", [&](std::size_t width) { return bar(share, width) + stage; });
    });
  }();
  figures["report"] = std::filesystem::absolute(page);
  // This replaces what is not UTF-8.
  const std::string json = figures.dump(-1, ' ', false, Figures::error_handler_t::replace);
  write_page(page, evaluation_report(json));
  for (const Figures& warning : figures["warnings"]) say("warning: {}\n", text_at(warning, ""));
  if (request.json) {
    print_json(figures);
  } else {
    fmt::print("{}", evaluation_text(figures));
    std::fflush(stdout);
  }
  say("\nreport    {}\n", page.native());
}

int run(int argc, char** argv, const std::stop_token& interrupt) {
  CLI::App app("", "millrace");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  Request request;
  add_flags(kEvaluateCommand.add_to(*app.require_subcommand(1)), request);
  if (!parse(app, argc, argv)) return 0;
  return with_json_errors(request.json, [&] {
    evaluate_and_show(request, interrupt);
    return 0;
  });
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  return millrace::run_program(
      [&](const std::stop_token& interrupt) { return millrace::run(argc, argv, interrupt); });
}

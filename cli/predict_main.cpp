#include <fmt/ranges.h>

#include "base/arithmetic.h"
#include "base/host.h"
#include "cli/dataset_text.h"
#include "cli/import_flags.h"
#include "cli/predict_command.h"
#include "cli/program.h"
#include "cli/say.h"
#include "cli/show_progress.h"
#include "predict/predict.h"
#include "services/common/flags.h"
#include "services/common/job_json.h"

namespace millrace {
namespace {

struct Request {
  PredictOptions options;
  int threads = available_cores();
  bool json = false;
};

void add_flags(CLI::App& command, Request& request) {
  PredictOptions& options = request.options;
  // An empty value is usually a shell variable that was never set.
  const auto path = [&](const std::string& name, std::string& to, const char* type,
                        const char* help) {
    return command.add_option(name, to, help)->type_name(type)->check([](const std::string& given) {
      return std::string(given.empty() ? "it is empty" : "");
    });
  };
  path("RUN", options.run, "", "A run's folder, or its model.safetensors")->required();
  path("--out", options.out, "FILE", "A .csv, .parquet or .npy file")->required();
  path("--dataset", options.dataset, "DIR", "Another graph, with the same features [the run's]");
  path("--nodes", options.nodes, "FILE", "Only the nodes that this lists");
  path("--pairs", options.pairs, "FILE", "Pairs of nodes, for a model of links to score")
      ->excludes("--nodes");
  const auto choose = [&](const std::string& given) {
    const auto* const found = std::ranges::find(kOutputNames, CLI::detail::to_lower(given));
    if (found == kOutputNames.end())
      fail(Kind::kInvalid, "--output is {}, and this release has {}.", excerpt(given),
           fmt::join(kOutputNames, ", "));
    options.output = static_cast<Output>(found - kOutputNames.begin());
  };
  command
      .add_option_function<std::string>("--output", choose, "What to write [by the model's task]")
      ->type_name(fmt::to_string(fmt::join(kOutputNames, "|")));
  command
      .add_option_function<std::string>(
          "--device",
          [&](const std::string& given) { options.device = CLI::detail::to_lower(given); },
          "Or one GPU, as in cuda:1; auto takes the freest [auto]")
      ->type_name("auto|cpu|cuda");
  decimal(command.add_option("--threads", request.threads, "Threads on the CPU [the cores]"))
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  sized(command.add_option("--memory-limit", options.memory_limit,
                           "Plan within this much memory, as in 8G"));
  command.add_flag("--overwrite", options.overwrite, "Replace --out");
  command.add_flag("--json", request.json, "Print the summary on stdout as one JSON object");
  add_list_flags(command, options.list);
}

void run_and_show(const Request& request, const std::stop_token& interrupt) {
  const Stopwatch watch;
  importers::Progress progress;
  std::vector<std::string> warnings;
  const Warn warn = [&](const std::string& warning) {
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
  };
  const Predicted done = [&] {
    StatusLine line;
    return show_progress(progress, line, [&] {
      return predict(request.options, {&progress, interrupt, request.threads, 64 * kMiB}, warn);
    });
  }();
  const std::string_view output = kOutputNames.at(static_cast<std::size_t>(done.output));
  for (const std::string& warning : warnings) say("warning: {}\n", warning);
  say("Wrote {} of {} for {}, in {} on {}.\n", counted(done.rows, "row"), output,
      done.dataset.native(), human_seconds(watch.seconds()), done.device);
  for (const Path& file : done.files) say("saved     {}\n", file.native());
  if (!request.json) return;
  print_json({{"format_version", 1},
              {"state", "succeeded"},
              {"error", nullptr},
              {"dataset", done.dataset},
              {"device", done.device},
              {"output", output},
              {"rows", done.rows},
              {"columns", done.value_columns},
              {"files", done.files},
              {"seconds", watch.seconds()},
              {"warnings", warnings}});
}

int run(int argc, char** argv, const std::stop_token& interrupt) {
  CLI::App app("", "millrace");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  Request request;
  add_flags(*app.require_subcommand(1)->add_subcommand(kPredictCommand, kPredictHelp), request);
  if (!parse(app, argc, argv)) return 0;
  try {
    run_and_show(request, interrupt);
  } catch (...) {
    if (request.json) fmt::print("{}", error_json(current_error()));
    throw;
  }
  return 0;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  return millrace::run_program(
      [&](const std::stop_token& interrupt) { return millrace::run(argc, argv, interrupt); });
}

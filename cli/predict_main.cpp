#include <absl/strings/ascii.h>
#include <fmt/ranges.h>

#include <ranges>

#include "base/arithmetic.h"
#include "base/host.h"
#include "cli/commands.h"
#include "cli/dataset_text.h"
#include "cli/import_flags.h"
#include "cli/program.h"
#include "cli/server_flags.h"
#include "cli/show_progress.h"
#include "predict/predict.h"
#include "services/api/job_spec.h"
#include "services/program/flags.h"

namespace millrace {
namespace {

struct Request {
  PredictOptions options;
  std::optional<int> threads;
  bool json = false;
  bool submit = false;
  ServerFlags server;
  SubmitOptions submission;
  std::string format;
  std::string name;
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
  path("RUN", options.run, "", "A run's folder, its model.safetensors, or with --submit a job's id")
      ->required();
  path("--out", options.out, "FILE", "A .csv, .parquet or .npy file");
  path("--dataset", options.dataset, "DIR", "Another graph, with the same columns [the run's]");
  path("--nodes", options.nodes, "FILE", "Only the nodes that this lists");
  path("--pairs", options.pairs, "FILE", "Pairs of nodes, for a model of links to score")
      ->excludes("--nodes");
  path("--at", options.at, "TIME",
       "For a model with times, when to predict, as in 2024-01-31 [the latest event]");
  const auto choose = [&](const std::string& given) { options.output = parse_output(given); };
  command
      .add_option_function<std::string>("--output", choose, "What to write [by the model's task]")
      ->type_name(fmt::to_string(fmt::join(kOutputNames, "|")));
  path("--type", options.type, "NAME",
       "The node type whose embeddings or inputs to write [that of the labels]");
  decimal(command.add_option("--top", options.top,
                             "Only so many rows: those with the highest probability, value or "
                             "score, the highest first"))
      ->type_name("N")
      ->check(CLI::Range(std::uint64_t{1}, kSizeCeiling).description(""));
  decimal(command.add_option("--top-k", options.top_k,
                             "For a model of links, suggest so many new targets for each source"))
      ->type_name("K")
      ->check(CLI::Range(std::uint64_t{1}, kMostSuggestions).description(""));
  command
      .add_option_function<std::string>(
          "--device",
          [&](const std::string& given) { options.device = absl::AsciiStrToLower(given); },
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

void add_job_flags(CLI::App& command, Request& request) {
  const std::size_t local = command.get_options().size();
  CLI::Option* const submit =
      command.add_flag("--submit", request.submit, "Queue it on a server, and print the job's id");
  add_submit_flags(command, request.submission);
  command.add_option("--format", request.format, "Of the job's file, without --out [csv]")
      ->type_name("csv|parquet|npy")
      ->excludes("--out");
  command.add_option("--name", request.name, "A label for people")->type_name("TEXT");
  request.server.add_to(command);
  const std::vector<CLI::Option*> options = command.get_options();
  for (CLI::Option* const option : options | std::views::drop(local)) {
    if (option->get_group().empty()) continue;  // It is hidden.
    option->group("As a job");
    // A variable that is set for other commands must not stop a prediction on this host.
    if (option != submit && option->get_envname().empty()) option->needs(submit);
  }
}

v1::JobSpec spec_of(const Request& request) {
  const PredictOptions& options = request.options;
  v1::JobSpec spec;
  spec.set_dataset(options.dataset);
  spec.set_out_dir(options.out);
  spec.set_overwrite(options.overwrite);
  spec.set_display_name(request.name);
  if (request.threads) spec.set_threads(*request.threads);
  if (options.memory_limit)
    spec.set_memory_limit_bytes(static_cast<std::int64_t>(*options.memory_limit));
  if (options.device == "cpu" || options.device == "cuda") {
    spec.set_device(options.device == "cpu" ? v1::DEVICE_CPU : v1::DEVICE_CUDA);
  } else if (options.device != "auto") {
    fail(Kind::kInvalid,
         "--device is {}, and a job takes auto, cpu or cuda: its server chooses the GPU.",
         excerpt(options.device));
  }

  v1::PredictionSpec& asked = *spec.mutable_prediction();
  if (is_job_id(options.run)) {
    asked.set_job_id(options.run);
  } else {
    asked.set_model_path(options.run);
  }
  if (!options.nodes.empty()) asked.set_nodes(options.nodes);
  if (!options.pairs.empty()) asked.set_pairs(options.pairs);
  if (options.output) asked.set_output(name_of(*options.output));
  asked.set_type(options.type);
  asked.set_at(options.at);
  if (options.top) asked.set_top(*options.top);
  if (options.top_k) asked.set_top_k(*options.top_k);
  asked.set_format(options.out.empty() ? absl::AsciiStrToLower(request.format)
                                       : prediction_format(options.out));
  const importers::ImportOptions& list = options.list;
  if (list.time.scale || list.date_order)
    fail(Kind::kInvalid,
         "a job takes no --time-unit or --date-order. Write the list's times in ISO 8601.");
  asked.set_id_column(list.id_column);
  asked.mutable_time_column()->Assign(list.time.columns.begin(), list.time.columns.end());
  asked.set_src_column(list.src_column);
  asked.set_dst_column(list.dst_column);
  if (list.edges_in_rows) asked.set_pairs_in_rows(*list.edges_in_rows);
  if (list.edge_text.separator) asked.set_separator(*list.edge_text.separator);
  if (list.edge_text.header) asked.set_header(*list.edge_text.header);
  asked.set_skip_lines(list.edge_text.skip_lines);
  return spec;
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
      return predict(
          request.options,
          {&progress, interrupt, request.threads.value_or(available_cores()), kListBufferBytes},
          warn);
    });
  }();
  const std::string_view output = name_of(done.output);
  for (const std::string& warning : warnings) say("warning: {}\n", warning);
  say("Wrote {} of {} for {}, in {} on {}.\n", counted(done.rows, "row"), output,
      done.dataset.native(), human_seconds(watch.seconds()), done.device);
  if (!done.positive_class.empty()) say("positive  {}\n", excerpt(done.positive_class));
  if (!done.time.empty()) say("as of     {}\n", done.time);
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
              {"positive_class", done.positive_class.empty()
                                     ? nlohmann::ordered_json()
                                     : nlohmann::ordered_json(done.positive_class)},
              {"files", done.files},
              {"seconds", watch.seconds()},
              {"warnings", warnings}});
}

int run(int argc, char** argv, const std::stop_token& interrupt) {
  CLI::App app("", "millrace");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  Request request;
  CLI::App& command = kPredictCommand.add_to(*app.require_subcommand(1));
  add_flags(command, request);
  add_job_flags(command, request);
  const auto settle = [&] {
    if (request.submit) return;
    if (is_job_id(request.options.run) && !entry_exists(request.options.run))
      fail(Kind::kInvalid, "there is no run {} here. For a server's job, add --submit.",
           request.options.run);
    if (request.options.out.empty())
      fail(Kind::kInvalid, "--out is required, as in --out classes.csv.");
    if (std::any_of(argv, argv + argc,
                    [](std::string_view word) { return word.starts_with("--server"); }))
      fail(Kind::kInvalid, "--server requires --submit.");
  };
  if (!parse(app, argc, argv, settle)) return 0;
  return with_json_errors(request.json, [&] {
    if (request.submit)
      return RemoteJobs(request.server.endpoint(), request.json, interrupt)
          .submit(spec_of(request), request.submission);
    run_and_show(request, interrupt);
    return 0;
  });
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  return millrace::run_program(
      [&](const std::stop_token& interrupt) { return millrace::run(argc, argv, interrupt); });
}

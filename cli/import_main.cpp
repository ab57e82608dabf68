#include <algorithm>

#include "cli/commands.h"
#include "cli/dataset_text.h"
#include "cli/import_flags.h"
#include "cli/program.h"
#include "cli/show_progress.h"
#include "importers/convert.h"
#include "importers/import.h"

namespace millrace {
namespace {

using importers::Report;
using Json = nlohmann::ordered_json;

Report run_showing_progress(const ImportRequest& request, bool converts,
                            const std::stop_token& interrupt) {
  importers::Progress progress;
  const importers::Work work =
      importers::plan_work(request.options.memory_limit, progress, interrupt);
  const importers::ImportOptions& options = request.options;
  StatusLine line;
  return show_progress(progress, line, [&] {
    return converts ? convert_dataset(options.source, options.out,
                                      options.feature_type.value_or(FeatureType::kF16),
                                      options.fill, work)
                    : import_dataset(options, work);
  });
}

Json import_json(const Report& report) {
  const importers::Counts& counts = report.counts;
  Json decisions = Json::array();
  for (const auto& [topic, text] : report.decisions)
    decisions.push_back({{"topic", topic}, {"text", text}});
  return {{"undirected", report.undirected},
          {"weighted", report.weighted},
          {"edges_read", counts.edges_read},
          {"reverse_edges_added", counts.reverse_edges_added},
          {"duplicates_dropped", counts.duplicates_dropped},
          {"duplicates_kept", counts.duplicates_kept},
          {"self_loops_dropped", counts.self_loops_dropped},
          {"self_loops_kept", counts.self_loops_kept},
          {"isolated_nodes", counts.isolated_nodes},
          {"nodes_without_features", counts.nodes_without_features},
          {"cells_filled", counts.cells_filled},
          {"unlabelled_nodes", counts.unlabelled_nodes},
          {"decisions", decisions}};
}

/// Each topic once, in the order that they first came up.
std::string decisions_text(const Report& report) {
  std::vector<std::string_view> topics;
  std::string lines;
  for (const Report::Decision& first : report.decisions) {
    if (std::ranges::count(topics, first.topic) > 0) continue;
    std::string_view title = topics.emplace_back(first.topic);
    for (const auto& [topic, text] : report.decisions) {
      if (topic == first.topic) lines += fmt::format("{:<12}{}\n", std::exchange(title, ""), text);
    }
  }
  return lines;
}

void show(const ImportRequest& request, const Report& report, bool converts) {
  const Dataset dataset = open_dataset(request.options.out.folder);
  Findings findings{.errors = {}, .warnings = report.warnings};
  std::ranges::copy(dataset.warnings, std::back_inserter(findings.warnings));
  if (request.json) {
    Json json = dataset_json(dataset, findings);
    if (!converts) json["import"] = import_json(report);
    print_json(json);
  } else {
    fmt::print("{}\n", decisions_text(report));
    print_table(dataset);
  }
  for (const std::string& warning : findings.warnings) say("warning: {}\n", warning);
}

int run(int argc, char** argv, const std::stop_token& interrupt) {
  CLI::App app("", "millrace");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  CLI::App& dataset = *app.require_subcommand(1)->add_subcommand("dataset")->require_subcommand(1);
  ImportRequest request;
  add_import_flags(kImportCommand.add_to(dataset), request);
  CLI::App& convert = kConvertCommand.add_to(dataset);
  add_convert_flags(convert, request);
  if (!parse(app, argc, argv)) return 0;
  return with_json_errors(request.json, [&] {
    show(request, run_showing_progress(request, convert.parsed(), interrupt), convert.parsed());
    return 0;
  });
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  return millrace::run_program(
      [&](const std::stop_token& interrupt) { return millrace::run(argc, argv, interrupt); });
}

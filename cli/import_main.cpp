#include <unistd.h>

#include <algorithm>

#include "cli/commands.h"
#include "cli/dataset_text.h"
#include "cli/import_flags.h"
#include "cli/import_schema.h"
#include "cli/program.h"
#include "cli/show_progress.h"
#include "importers/convert.h"
#include "importers/draft/draft.h"
#include "importers/import.h"

namespace millrace {
namespace {

using importers::ImportOptions;
using importers::Report;
using Json = nlohmann::ordered_json;

auto run_showing_progress(const ImportOptions& options, const std::stop_token& interrupt,
                          const auto& action) {
  importers::Progress progress;
  const importers::Work work = importers::plan_work(options.memory_limit, progress, interrupt);
  StatusLine line;
  return show_progress(progress, line, [&] { return action(work); });
}

/// The importers speak of flags, and a schema has keys.
Report import_by_schema(const CLI::App& command, const ImportOptions& options,
                        const importers::Work& work) {
  const importers::SchemaEntries entries = read_schema(command, options);
  try {
    Report report = import_schema(entries, options, work);
    for (Report::Decision& decision : report.decisions)
      decision.text = in_keys(command, decision.text);
    for (std::string& warning : report.warnings) warning = in_keys(command, warning);
    return report;
  } catch (const Error& error) {
    throw Error(error.kind(), in_keys(command, error.what()));
  }
}

Json import_json(const Report& report) {
  const importers::Counts& counts = report.counts;
  Json decisions = Json::array();
  for (const auto& [topic, text, entry] : report.decisions) {
    decisions.push_back({{"topic", topic}, {"text", text}});
    if (!entry.empty()) decisions.back()["entry"] = entry;
  }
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

/// Each entry's topics once, in the order that they first came up.
std::string decisions_text(const Report& report) {
  std::set<std::pair<std::string_view, std::string_view>> shown;
  std::string_view heading;
  std::string lines;
  for (const Report::Decision& first : report.decisions) {
    if (!shown.emplace(first.entry, first.topic).second) continue;
    if (std::exchange(heading, first.entry) != first.entry) lines += first.entry + "\n";
    std::string_view title = first.topic;
    for (const auto& [topic, text, entry] : report.decisions) {
      if (topic != first.topic || entry != first.entry) continue;
      lines +=
          fmt::format("{}{:<12}{}\n", entry.empty() ? "" : "  ", std::exchange(title, ""), text);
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

/// The folder that the draft will be in, unless it goes to a pipe or a terminal.
std::optional<Path> home_of_draft(const Path& out) {
  if (!out.empty()) return full_path(out).parent_path();
  if (std::error_code ignored; std::filesystem::is_regular_file("/dev/stdout", ignored))
    return current_path(STDOUT_FILENO).parent_path();
  return std::nullopt;
}

void write_draft(const ImportOptions& options, const std::stop_token& interrupt) {
  const Path& out = options.out.folder;
  if (!out.empty() && !options.out.overwrite && entry_exists(out))
    fail(Kind::kInvalid, "{} exists, and may hold your corrections. Pass --overwrite.",
         out.native());
  const Path source = options.source;
  const std::string text =
      run_showing_progress(options, interrupt, [&](const importers::Work& work) {
        return draft_schema(source, source.is_absolute() ? std::nullopt : home_of_draft(out), work);
      });
  if (out.empty()) {
    fmt::print("{}", text);
  } else {
    create_folder(full_path(out).parent_path());
    write_atomically(out, text);
  }
}

int run(int argc, char** argv, const std::stop_token& interrupt) {
  CLI::App app("", "millrace");
  app.option_defaults()->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
  CLI::App& dataset = *app.require_subcommand(1)->add_subcommand("dataset")->require_subcommand(1);
  ImportRequest request;
  CLI::App& import = kImportCommand.add_to(dataset);
  add_import_flags(import, request);
  CLI::App& convert = kConvertCommand.add_to(dataset);
  add_convert_flags(convert, request);
  CLI::App& schema = kSchemaCommand.add_to(dataset);
  add_schema_flags(schema, request.options);
  if (!parse(app, argc, argv)) return 0;
  const ImportOptions& options = request.options;
  if (schema.parsed()) {
    write_draft(options, interrupt);
    return 0;
  }
  const auto action = [&](const importers::Work& work) {
    if (convert.parsed()) {
      return convert_dataset(options.source, options.out,
                             options.feature_type.value_or(FeatureType::kF16), options.fill, work);
    }
    return is_schema_file(options.source) ? import_by_schema(import, options, work)
                                          : import_dataset(options, work);
  };
  return with_json_errors(request.json, [&] {
    show(request, run_showing_progress(options, interrupt, action), convert.parsed());
    return 0;
  });
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  return millrace::run_program(
      [&](const std::stop_token& interrupt) { return millrace::run(argc, argv, interrupt); });
}

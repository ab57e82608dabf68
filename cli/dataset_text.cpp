#include "cli/dataset_text.h"

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

using Json = nlohmann::ordered_json;

Json columns_json(const Dataset& dataset) {
  Json columns = Json::array();
  for (const Column& column : dataset.manifest.columns) {
    columns.push_back({{"name", column.name.empty() ? Json() : Json(column.name)},
                       {"kind", name_of(column.kind)},
                       {"width", column.width},
                       {"missing", column.missing}});
  }
  return columns;
}

std::string kind_text(const Column& column) {
  if (column.one_hot) return "one-hot, " + counted(column.width, "value");
  if (column.kind == ColumnKind::kBlock)
    return column.width == 1 ? "number" : counted(column.width, "number");
  if (column.kind == ColumnKind::kText) return "free text, left out";
  if (column.kind != ColumnKind::kCategory) return std::string(name_of(column.kind));
  return fmt::format("category, {}{}", counted(column.categories.size(), "value"),
                     column.categories.size() == kMostNamedCategories ? " or more" : "");
}

/// A line for each. In a wide table, consecutive columns with the same description share one.
void print_columns(std::span<const Column> columns) {
  constexpr std::size_t kMostSingle = 30;
  constexpr std::size_t kMostLines = 100;
  const auto title = [&](std::size_t i) {
    return columns[i].name.empty() ? fmt::format("no. {}", i + 1) : excerpt(columns[i].name);
  };
  for (std::size_t first = 0, end = 1, lines = 0; first < columns.size(); first = end++) {
    const std::string kind = kind_text(columns[first]);
    if (++lines > kMostLines && columns[first].kind != ColumnKind::kText) continue;
    std::uint64_t missing = columns[first].missing;
    for (; columns.size() > kMostSingle && end < columns.size() && kind_text(columns[end]) == kind;
         ++end)
      missing += columns[end].missing;
    fmt::print("{:<10}{:<21} {}{}\n", first == 0 ? "columns" : "",
               end == first + 1 ? title(first) : title(first) + " to " + title(end - 1), kind,
               missing == 0 ? "" : fmt::format("; {} missing", commas(missing)));
    if (lines == kMostLines && end < columns.size())
      fmt::print("{:<10}... --json lists them all\n", "");
  }
}

/// Unlike a job's plan, it counts no random stand-ins.
std::string sizes_text(const Dataset& dataset) {
  const DatasetShape& shape = dataset.shape;
  std::vector parts{counted(shape.nodes, "node"), counted(shape.edges, "edge")};
  if (dataset.features())
    parts.push_back(fmt::format("{} in {}", counted(shape.feature_dim, "feature"),
                                name_of(shape.feature_type)));
  if (dataset.columns()) parts.push_back(counted(dataset.shape.columns, "column"));
  if (!dataset.has_features()) parts.emplace_back("no features");
  if (shape.has_targets()) {
    parts.push_back(
        counted(shape.classes, shape.task->labels == LabelKind::kFlags ? "label" : "value") +
        " a node");
  } else {
    parts.push_back(dataset.labels() ? counted(shape.classes, "class", "classes") : "no labels");
  }
  return fmt::format("{0:<10}{1}\n{0:<10}{2} to train, {3} to validate, {4} to test\n", "",
                     fmt::join(parts, ", "), commas(shape.splits[kTrainSplit]),
                     commas(shape.splits[kValidSplit]), commas(shape.splits[kTestSplit]));
}

}  // namespace

Json dataset_json(const Dataset& dataset, const Findings& findings) {
  const DatasetShape& shape = dataset.shape;
  Json sizes = Json::object();
  for (const auto& [array, file] : dataset.files) sizes[file.path().filename()] = file.size();
  return Json{{"format_version", 1},
              {"state", findings.errors.empty() ? "succeeded" : "failed"},
              {"error", findings.errors.empty() ? Json() : Json(findings.errors.front())},
              {"nodes", shape.nodes},
              {"edges", shape.edges},
              {"feature_dim", shape.feature_dim},
              {"feature_dtype", name_of(shape.feature_type)},
              {"classes", shape.classes},
              {"task", shape.task->name},
              {"train_nodes", shape.splits[kTrainSplit]},
              {"valid_nodes", shape.splits[kValidSplit]},
              {"test_nodes", shape.splits[kTestSplit]},
              {"has_features", dataset.has_features()},
              {"has_labels", dataset.labels() != nullptr},
              {"columns", columns_json(dataset)},
              {"file_bytes", sizes},
              {"errors", findings.errors},
              {"warnings", findings.warnings}};
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_table(const Dataset& dataset) {
  fmt::print("{:<10}{}\n{}", "dataset", dataset.folder.native(), sizes_text(dataset));
  fmt::print("{:<10}{:.1f} neighbours a node, on average\n", "",
             static_cast<double>(dataset.shape.edges) / static_cast<double>(dataset.shape.nodes));
  print_columns(dataset.manifest.columns);
  std::string_view title = "files";
  for (const auto& [array, file] : dataset.files) {
    fmt::print("{:<10}{:<22}{:>8}\n", std::exchange(title, ""), file.path().filename().native(),
               human_bytes(file.size()));
  }
  std::fflush(stdout);
}

}  // namespace millrace

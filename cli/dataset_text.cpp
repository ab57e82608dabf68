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
void print_columns(std::span<const Column> columns, const char* heading) {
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
    fmt::print("{:<10}{:<21} {}{}\n", first == 0 ? heading : "",
               end == first + 1 ? title(first) : title(first) + " to " + title(end - 1), kind,
               missing == 0 ? "" : fmt::format("; {} missing", commas(missing)));
    if (lines == kMostLines && end < columns.size())
      fmt::print("{:<10}... --json lists them all\n", "");
  }
}

std::string features_text(const Dataset& dataset) {
  const DatasetShape& shape = dataset.shape;
  std::vector<std::string> parts;
  if (dataset.features())
    parts.push_back(fmt::format("{} in {}", counted(shape.feature_dim, "feature"),
                                name_of(shape.feature_type)));
  if (dataset.columns()) parts.push_back(counted(shape.columns, "column"));
  return parts.empty() ? "no features" : fmt::to_string(fmt::join(parts, ", "));
}

/// Two lines. Unlike a job's plan, they count no random stand-ins.
std::string labels_text(const Dataset& dataset, std::string_view each) {
  const DatasetShape& shape = dataset.shape;
  std::string labels = dataset.labels() ? counted(shape.classes, "class", "classes") : "no labels";
  if (shape.has_targets())
    labels = fmt::format(
        "{} {}",
        counted(shape.classes, shape.task->labels == LabelKind::kFlags ? "label" : "value"), each);
  return fmt::format("{}\n{:<10}{} to train, {} to validate, {} to test\n", labels, "",
                     commas(shape.splits[kTrainSplit]), commas(shape.splits[kValidSplit]),
                     commas(shape.splits[kTestSplit]));
}

std::uint64_t file_bytes(const Dataset& dataset) {
  std::uint64_t bytes = 0;
  for (const auto& [array, file] : dataset.files) bytes += file.size();
  return bytes;
}

/// Quoted only if it needs to be.
std::string shown(const std::string& name) {
  const std::string quoted = excerpt(name);
  return quoted == '"' + name + '"' ? name : quoted;
}

void print_sentences(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  for (std::size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find(". ", start), text.size() - 1) + 1;
    fmt::print("{:<10}{}\n", "", text.substr(start, end - start));
  }
}

void print_relation(const Dataset& dataset, std::uint32_t r) {
  const Schema& schema = dataset.schema();
  const Schema::Relation& relation = schema.relations[r];
  const Dataset& part = dataset.relations[r];
  std::vector facts{counted(part.shape.edges, "edge")};
  if (!part.weights().empty()) facts.emplace_back("weighted");
  if (relation.timed) facts.emplace_back("with times");
  if (relation.edge_table) facts.push_back(features_text(dataset.tables[*relation.edge_table]));
  if (relation.reverse == r) {
    facts.emplace_back("undirected");
  } else {
    facts.push_back(relation.reverse
                        ? "reversed as " + shown(schema.relations[*relation.reverse].name)
                        : "no reverse");
  }
  fmt::print("{:<10}{}, from {} to {}: {}\n", "relation", shown(relation.name),
             shown(schema.tables[relation.source].name), shown(schema.tables[relation.target].name),
             fmt::join(facts, ", "));
  if (relation.edge_table) print_columns(dataset.tables[*relation.edge_table].manifest.columns, "");
}

void print_typed(const Dataset& dataset) {
  const Schema& schema = dataset.schema();
  fmt::print("{:<10}{}\n{:<10}{}, {}\n", "dataset", dataset.folder.native(), "",
             counted(dataset.shape.nodes, "node"), counted(dataset.shape.edges, "edge"));
  if (const std::optional<TimeSpan> times = schema.times) {
    fmt::print("{:<10}from {} to {}{}\n", "times", time_text(times->first, times->unit),
               time_text(times->last, times->unit),
               times->unit == TimeUnit::kTicks ? ", in ticks" : "");
  }
  for (std::size_t t = 0; t < schema.tables.size() && !schema.tables[t].edges_of; ++t) {
    const Dataset& table = dataset.tables[t];
    fmt::print("{:<10}{}: {}{}, {}\n", "type", shown(schema.tables[t].name),
               counted(table.shape.nodes, "node"), schema.tables[t].timed ? " with times" : "",
               features_text(table));
    print_columns(table.manifest.columns, "");
  }
  for (std::uint32_t r = 0; r < schema.relations.size(); ++r) {
    if (schema.relations[r].reverse.value_or(r) >= r) print_relation(dataset, r);
  }
  for (std::size_t t = 0; const Schema::Target& target : schema.targets) {
    const Schema::Table& table = schema.tables[target.table];
    const Dataset& part = dataset.targets[t++];
    const char* const each = table.edges_of ? "an edge" : "a node";
    fmt::print("{:<10}{}, for {}: {}{}", "target", shown(target.name), shown(table.name),
               target.timed ? counted(part.shape.nodes, "example") + " with times, " : "",
               labels_text(part, target.timed ? "an example" : each));
    print_sentences(part.manifest.periods);
    if (!part.manifest.hidden_columns.empty())
      fmt::print("{:<10}Hidden on its own edge: {:?}\n", "",
                 fmt::join(part.manifest.hidden_columns, ", "));
  }
  std::fflush(stdout);
}

void add_features(const Dataset& table, Json& entry) {
  entry["feature_dim"] = table.shape.feature_dim;
  entry["feature_dtype"] = name_of(table.shape.feature_type);
  entry["columns"] = columns_json(table);
}

/// In place of the keys that describe one type.
void add_types(const Dataset& dataset, Json& json) {
  const Schema& schema = dataset.schema();
  for (const char* const key : {"feature_dim", "feature_dtype", "classes", "task", "train_nodes",
                                "valid_nodes", "test_nodes", "columns", "file_bytes"})
    json.erase(key);
  json["has_features"] = std::ranges::any_of(dataset.tables, &Dataset::has_features);
  json["has_labels"] = !schema.targets.empty();
  json["times"] = nullptr;
  if (const std::optional<TimeSpan> times = schema.times) {
    json["times"] = {{"unit", name_of(times->unit)},
                     {"first", time_text(times->first, times->unit)},
                     {"last", time_text(times->last, times->unit)}};
  }
  for (const char* const list : {"node_types", "relations", "targets"}) json[list] = Json::array();
  for (std::size_t t = 0; t < schema.tables.size() && !schema.tables[t].edges_of; ++t) {
    Json entry{{"name", schema.tables[t].name},
               {"nodes", dataset.tables[t].shape.nodes},
               {"timed", schema.tables[t].timed}};
    add_features(dataset.tables[t], entry);
    entry["bytes"] = file_bytes(dataset.tables[t]);
    json["node_types"].push_back(std::move(entry));
  }
  for (std::size_t r = 0; const Schema::Relation& relation : schema.relations) {
    const Dataset& part = dataset.relations[r++];
    Json entry{
        {"name", relation.name},
        {"source", schema.tables[relation.source].name},
        {"target", schema.tables[relation.target].name},
        {"reverse", relation.reverse ? Json(schema.relations[*relation.reverse].name) : Json()},
        {"edges", part.shape.edges},
        {"weighted", !part.weights().empty()},
        {"timed", relation.timed}};
    if (relation.edge_table) add_features(dataset.tables[*relation.edge_table], entry);
    entry["bytes"] = file_bytes(part);
    json["relations"].push_back(std::move(entry));
  }
  for (std::size_t t = 0; const Schema::Target& target : schema.targets) {
    const Dataset& part = dataset.targets[t++];
    const DatasetShape& shape = part.shape;
    json["targets"].push_back({{"name", target.name},
                               {"for", schema.tables[target.table].name},
                               {"task", shape.task->name},
                               {"classes", shape.classes},
                               {"train", shape.splits[kTrainSplit]},
                               {"valid", shape.splits[kValidSplit]},
                               {"test", shape.splits[kTestSplit]},
                               {"timed", target.timed}});
    if (!part.manifest.periods.empty()) json["targets"].back()["periods"] = part.manifest.periods;
    if (!part.manifest.hidden_columns.empty())
      json["targets"].back()["hidden_columns"] = part.manifest.hidden_columns;
  }
}

}  // namespace

Json dataset_json(const Dataset& dataset, const Findings& findings) {
  const DatasetShape& shape = dataset.shape;
  Json sizes = Json::object();
  for (const auto& [array, file] : dataset.files) sizes[file.path().filename()] = file.size();
  Json json{{"format_version", 1},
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
  if (dataset.typed()) add_types(dataset, json);
  return json;
}

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

void print_table(const Dataset& dataset) {
  if (dataset.typed()) {
    print_typed(dataset);
    return;
  }
  fmt::print("{:<10}{}\n{:<10}{}, {}, {}, {}", "dataset", dataset.folder.native(), "",
             counted(dataset.shape.nodes, "node"), counted(dataset.shape.edges, "edge"),
             features_text(dataset), labels_text(dataset, "a node"));
  fmt::print("{:<10}{:.1f} neighbours a node, on average\n", "",
             static_cast<double>(dataset.shape.edges) / static_cast<double>(dataset.shape.nodes));
  print_columns(dataset.manifest.columns, "columns");
  std::string_view title = "files";
  for (const auto& [array, file] : dataset.files) {
    fmt::print("{:<10}{:<22}{:>8}\n", std::exchange(title, ""), file.path().filename().native(),
               human_bytes(file.size()));
  }
  std::fflush(stdout);
}

}  // namespace millrace

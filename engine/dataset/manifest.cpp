#include "engine/dataset/manifest.h"

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/typed_layout.h"
#include "engine/stored_json.h"

namespace millrace {
namespace {

using Json = StoredJson;

constexpr const char* kDatasetFormat = "millrace-dataset";

bool is_required(const Json& json, const char* capability) {
  return std::ranges::count(json["requires"], Json(capability)) > 0;
}

IdSource id_source(const Json& ids) {
  if (ids.contains("first")) return {.first = ids.at("first")};
  if (ids.at("type") == "i64") return {IdSource::kSigned};
  return {ids.at("type") == "text" ? IdSource::kText : IdSource::kUnsigned};
}

/// Without its manifest, a dataset would pass for one that has no labels or ids. `text` is that of
/// a manifest.json which is not Millrace's.
void check_not_lost(const Path& folder, bool exists, const std::string& text) {
  const auto has = [&](const char* name) { return entry_exists(folder / name); };
  const bool is_empty =
      text.find_first_not_of(std::string_view("{}[]nul\0 \t\r\n", 12)) == std::string::npos;
  const bool is_cut = exists && (is_empty || plain_manifest().starts_with(text));
  constexpr std::array kDescribed{"targets.bin", "columns.bin", "node_ids.bin", "node_ids.txt",
                                  "relations/0/indices.bin"};
  const auto* const described = std::ranges::find_if(kDescribed, has);
  if (!has("meta.txt") || (!is_cut && described == kDescribed.end())) return;
  fail(Kind::kInvalid,
       "{} is {}, and it says what the dataset's files hold. Copy or import the dataset again.{}",
       (folder / "manifest.json").native(), exists ? "empty or damaged" : "missing",
       is_cut ? ""
              : fmt::format(" If the folder is another tool's, move {} out of it.", *described));
}

/// Calls `read` with the value of a key, if the manifest has it.
void read_key(const Json& json, const char* key, const Path& path,
              const std::function<void(const Json&)>& read) {
  try {
    if (json.contains(key) && !json[key].is_null()) read(json[key]);
  } catch (const std::exception&) {
    fail(Kind::kInvalid, "the \"{}\" in {} are damaged. Copy the dataset again.", key,
         path.native());
  }
}

}  // namespace

std::optional<std::string> read_manifest(const Path& folder, const Path& root) {
  const Path path = folder / "manifest.json";
  const bool exists = entry_exists(path);
  std::string text = exists ? InputFile(path, root).read_text(64 * kMiB) : "";
  // Other tools leave files of this name too.
  if (text.find(kDatasetFormat) == std::string::npos) {
    check_not_lost(folder, exists, text);
    return std::nullopt;
  }

  if (json_depth(text) > 32) fail(Kind::kInvalid, "{} is nested more than 32 deep.", path.native());
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object() || !json.value("format_version", Json()).is_number_integer() ||
      !json.value("requires", Json()).is_array()) {
    fail(Kind::kInvalid,
         "{} is damaged: it should be a JSON object with a \"format_version\" number and a "
         "\"requires\" list. Copy the dataset again.",
         path.native());
  }
  if (json["format_version"] > kInt8FormatVersion) {
    fail(Kind::kInvalid, "{} has format version {}, and this release reads {}. Upgrade Millrace.",
         path.native(), json["format_version"].dump(), kInt8FormatVersion);
  }
  for (const Json& required : json["requires"]) {
    if (required == "targets" || required == "columns" || required == "target_offsets" ||
        required == "types" || required == "times" || required == "int8")
      continue;
    fail(Kind::kInvalid, "{} requires {}, which this release cannot read. Upgrade Millrace.",
         path.native(),
         excerpt(required.is_string() ? required.get<std::string>() : required.dump()));
  }
  return text;
}

Manifest parse_manifest(const Path& folder, const Path& root) {
  const Json json = Json::parse(read_manifest(folder, root).value_or(plain_manifest()));
  Manifest manifest{.class_names = json.value("class_names", Json::array()).dump(),
                    .features = json.value("features", Json::array()).dump()};
  if (const Json undirected = json.value("undirected", Json()); undirected.is_boolean())
    manifest.undirected = undirected.dump();
  const Json task = json.value("task", Json());
  const Task* const named = task.is_string() ? find_task(task.get<std::string>()) : nullptr;
  if (named && named->has_targets()) manifest.task = named;
  if (manifest.task->labels == LabelKind::kClass && is_required(json, "targets")) {
    fail(Kind::kInvalid,
         R"({} requires "targets", so its "task" must be "multilabel" or "regression".)",
         (folder / "manifest.json").native());
  }
  manifest.imported = json.contains("node_ids");
  manifest.raw = is_required(json, "columns");
  const auto read = [&](const char* key, const std::function<void(const Json&)>& take) {
    read_key(json, key, folder / "manifest.json", take);
  };
  read("node_ids", [&](const Json& ids) { manifest.ids = id_source(ids); });
  read("features", [&](const Json& list) { manifest.columns = parse_columns(list.dump()); });
  read("fill", [&](const Json& fill) { manifest.fill = fill.get<double>(); });
  read("cells_filled", [&](const Json& count) { count.get_to(manifest.cells_filled); });
  read("missing", [&](const Json& words) { words.get_to(manifest.missing_words); });
  read("target_offsets", [&](const Json& list) { list.get_to(manifest.target_offsets); });
  read("max_degree", [&](const Json& count) { count.get_to(manifest.max_degree); });
  read("hidden_columns", [&](const Json& list) { list.get_to(manifest.hidden_columns); });
  read("periods", [&](const Json& text) { text.get_to(manifest.periods); });
  read("held_out_edges", [&](const Json& counts) { counts.get_to(manifest.listed_links); });
  read("late_classes", [&](const Json& count) { count.get_to(manifest.late_classes); });
  try {
    if (is_required(json, "types")) manifest.schema = parse_schema(json.dump());
  } catch (const std::exception&) {
    fail(Kind::kInvalid,
         "the node types, relations or targets in {} are damaged. Copy the dataset again.",
         (folder / "manifest.json").native());
  }
  return manifest;
}

std::vector<Column> parse_columns(const std::string& list) {
  std::vector<Column> columns;
  std::uint64_t in_blocks = 0;
  std::uint64_t others = 0;
  for (const Json& entry : Json::parse(list).get<std::vector<Json>>()) {
    const auto* const kind = std::ranges::find(kColumnKindNames, entry.value("kind", "block"));
    Column column{
        .name = entry.value("name", Json()).is_null() ? "" : entry["name"].get<std::string>(),
        .kind = static_cast<ColumnKind>(kind - kColumnKindNames.begin()),
        .width = entry.value("width", std::uint64_t{1}),
        .one_hot = entry.contains("one_hot"),
        .missing = entry.value("missing", std::uint64_t{0})};
    entry.value(column.one_hot ? "one_hot" : "categories", Json::array()).get_to(column.categories);
    entry.value("numerals", Json::array()).get_to(column.numerals);
    const bool block = column.kind == ColumnKind::kBlock;
    if (kind == kColumnKindNames.end() || column.width > kMaxFeatureDim ||
        (!block && (column.width != 1 || column.one_hot)) ||
        (column.one_hot && column.categories.size() != column.width))
      fail(Kind::kInvalid, "the column {} is damaged.", excerpt(column.name));
    std::uint64_t& next = block ? in_blocks : others;
    column.first = std::exchange(next, next + column.width);
    columns.push_back(std::move(column));
  }
  return columns;
}

std::string plain_manifest() {
  const Json json{{"format", kDatasetFormat}, {"format_version", 1}, {"requires", Json::array()}};
  return json.dump(2) + "\n";
}

}  // namespace millrace

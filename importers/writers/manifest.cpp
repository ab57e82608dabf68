#include "importers/writers/manifest.h"

#include <boost/hash2/xxhash.hpp>
#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "engine/dataset/arrays.h"
#include "engine/dataset/manifest.h"
#include "importers/writers/feature_file.h"

namespace millrace::importers {
namespace {

using Json = nlohmann::ordered_json;

Json list_arrays(const Path& folder, DatasetShape shape, std::uint64_t columns, const Json& ids) {
  Json arrays = Json::object();
  const auto add = [&](std::string_view file, std::string_view type,
                       const std::vector<std::uint64_t>& sizes) {
    if (entry_exists(folder / file))
      arrays[Path(file).stem()] = {{"file", file}, {"type", type}, {"shape", sizes}};
  };
  shape.columns = columns;
  for (const ArraySpec* const array : millrace::arrays::kAll) {
    if (!array->file.empty()) add(array->file, array->stored_type(shape), array->dimensions(shape));
  }
  if (ids.contains("file"))
    add(ids["file"].get<std::string>(), ids["type"].get<std::string>(), {shape.nodes});
  return arrays;
}

/// Of each array's size and content. One above 16 MiB is sampled, at 256 evenly spaced places.
std::string fingerprint(const Path& folder, const Json& arrays) {
  constexpr std::uint64_t kPiece = 64 * kKiB;
  constexpr std::uint64_t kPieces = 256;
  boost::hash2::xxhash_64 hash;
  std::vector<char> bytes(kPiece);
  for (const Json& array : arrays) {
    const InputFile file(folder / Path(array.at("file").get<std::string>()).filename());
    const std::uint64_t size = file.size();
    hash.update(&size, sizeof size);
    for (std::uint64_t offset = 0; offset < size; offset += std::max(kPiece, size / kPieces)) {
      const std::span piece = std::span(bytes).first(std::min(kPiece, size - offset));
      file.read(offset, piece);
      hash.update(piece.data(), piece.size());
    }
  }
  return fmt::format("{:016x}", hash.result());
}

Json name_or_null(const std::string& name) {
  return name.empty() ? Json() : Json(name);
}

Json list_columns(const Parts& parts) {
  const auto name = [](const TablePtr& table, std::optional<std::size_t> column) {
    return table && column ? name_or_null(table->fields[*column].name) : Json();
  };
  const EdgeSource& edges = parts.edges;
  Json columns{{"source", name(edges.table, edges.src)},
               {"target", name(edges.table, edges.dst)},
               {"weight", name(edges.table, edges.weight)},
               {"id", nullptr},
               {"label", nullptr}};
  if (const auto* labels = std::get_if<LabelTable>(&parts.labels)) {
    columns["id"] = name(labels->nodes.table, labels->nodes.id_column);
    columns["label"] = name(labels->nodes.table, labels->column);
  }
  if (const auto* targets = std::get_if<TargetTable>(&parts.labels))
    columns["id"] = name(targets->nodes.table, targets->nodes.id_column);
  for (const FeatureSource& source : parts.features) {
    const auto* features = std::get_if<FeatureTable>(&source);
    if (!features || !features->nodes.id_column) continue;
    columns["id"] = name(features->nodes.table, features->nodes.id_column);
    break;
  }
  return columns;
}

/// Empty for a single array, or a table of plain numbers without a header.
Json list_features(const FeatureMetadata& entries) {
  Json features = Json::array();
  if (!entries.raw && std::ranges::all_of(entries.columns, [&](const millrace::Column& column) {
        return column.name.empty() && !column.one_hot &&
               (column.width == 1 || entries.columns.size() == 1);
      }))
    return features;
  for (const millrace::Column& column : entries.columns) {
    Json entry{{"name", name_or_null(column.name)}};
    if (column.kind == ColumnKind::kBlock) {
      entry["width"] = column.width;
    } else {
      entry["kind"] = name_of(column.kind);
    }
    if (entries.raw) entry["missing"] = column.missing;
    if (column.one_hot) entry["one_hot"] = column.categories;
    if (column.kind == ColumnKind::kCategory) entry["categories"] = column.categories;
    if (!column.numerals.empty()) entry["numerals"] = column.numerals;
    features.push_back(std::move(entry));
  }
  return features;
}

/// Also sets the version, which is 1 unless the dataset needs more.
void describe_features(const FeatureMetadata& entries, Json& manifest) {
  manifest["features"] = list_features(entries);
  if (!entries.missing_words.empty()) manifest["missing"] = entries.missing_words;
  if (entries.fill) {
    manifest["fill"] = *entries.fill;
    manifest["cells_filled"] = entries.cells_filled;
  }
  auto& required = manifest["requires"].get_ref<Json::array_t&>();
  std::erase(required, Json("columns"));
  if (entries.raw) required.emplace_back("columns");
  manifest["format_version"] =
      entries.raw || manifest.contains("target_offsets") ? kColumnsFormatVersion : 1;
  std::erase(required, Json("int8"));
  if (entries.type != FeatureType::kInt8) return;
  required.emplace_back("int8");
  manifest["format_version"] = kInt8FormatVersion;
}

void save(const Path& folder, const Json& manifest) {
  write_atomically(folder / "manifest.json",
                   manifest.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

}  // namespace

void write_manifest(const Path& folder, const DatasetShape& shape, const Parts& parts,
                    const ManifestEntries& entries) {
  const OriginalIds& original = entries.ids;
  const Json ids = original.first ? Json{{"first", *original.first}}
                                  : Json{{"file", original.file}, {"type", original.type}};
  const Json arrays = list_arrays(folder, shape, widths_of(entries.features.columns).others, ids);
  Json manifest = Json::parse(plain_manifest());
  if (shape.has_targets()) {
    manifest["requires"].push_back("targets");
    manifest["task"] = shape.task->name;
  }
  if (!entries.target_offsets.empty()) {
    manifest["requires"].push_back("target_offsets");
    manifest["target_offsets"] = entries.target_offsets;
  }
  manifest["fingerprint"] = fingerprint(folder, arrays);
  manifest["undirected"] = entries.undirected;
  manifest["node_ids"] = ids;
  manifest["columns"] = list_columns(parts);
  manifest["class_names"] = entries.class_names;
  if (shape.listed_links != DatasetShape().listed_links)
    manifest["held_out_edges"] = shape.listed_links;
  if (entries.max_degree) manifest["max_degree"] = *entries.max_degree;
  if (!entries.hidden_columns.empty()) manifest["hidden_columns"] = entries.hidden_columns;
  if (!entries.periods.empty()) manifest["periods"] = entries.periods;
  if (entries.late_classes > 0) manifest["late_classes"] = entries.late_classes;
  describe_features(entries.features, manifest);
  if (parts.named_by) {
    const Json earlier = Json::parse(read_manifest(*parts.named_by).value_or("{}"));
    manifest["columns"] = earlier.value("columns", manifest["columns"]);
    if (!std::holds_alternative<StoredLabels>(parts.labels) && manifest["columns"].is_object())
      manifest["columns"]["label"] = list_columns(parts)["label"];
  }
  manifest["arrays"] = arrays;
  save(folder, manifest);
}

void carry_manifest(const Path& from, const Path& folder, const DatasetShape& shape,
                    const FeatureMetadata& features) {
  Json manifest = Json::parse(read_manifest(from).value_or(plain_manifest()));
  describe_features(features, manifest);
  if (manifest.contains("arrays")) {
    try {
      if (features.width > 0) manifest["arrays"].at("feat")["type"] = name_of(shape.feature_type);
      manifest["fingerprint"] = fingerprint(folder, manifest["arrays"]);
    } catch (const Json::exception&) {
      fail(
          Kind::kInvalid,
          "the \"arrays\" in {} do not describe that dataset. Import it again, or remove that key.",
          (from / "manifest.json").native());
    }
  }
  save(folder, manifest);
}

}  // namespace millrace::importers

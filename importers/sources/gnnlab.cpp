#include "importers/sources/gnnlab.h"

#include <nlohmann/json.hpp>

#include "engine/dataset/manifest.h"
#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
#include "importers/sources/splits.h"
#include "importers/tables/array_table.h"

namespace millrace::importers {
namespace {

Array naturals(const InputFile& file, std::size_t bytes) {
  return {file.path(), file.path(), {'u', bytes}, {file.size() / bytes}};
}

/// Keeps the ids and names that an earlier import recorded.
void inherit_terms(const Path& folder, Parts& parts) {
  const auto manifest = nlohmann::json::parse(read_manifest(folder).value_or("{}"));
  if (manifest.value("undirected", false)) parts.edges.undirected_because = "its manifest";
  if (auto* labels = std::get_if<StoredLabels>(&parts.labels)) {
    labels->class_names = manifest.value("class_names", labels->class_names);
    labels->class_names.resize(
        std::min(labels->class_names.size(), labels->dataset->shape.classes));
    while (labels->class_names.size() < labels->dataset->shape.classes)
      labels->class_names.push_back(std::to_string(labels->class_names.size()));
  }
  if (!manifest.contains("node_ids")) return;
  const nlohmann::json& ids = manifest["node_ids"];
  if (ids.contains("first")) {
    parts.first_id = ids["first"].get<std::int64_t>();
  } else if (ids.at("type") == "text") {
    const Path file = folder / "node_ids.txt";
    // No name has a control character in it.
    parts.row_ids = NodeTable{
        open_table({file, {file}}, {.separator = '\x1F', .header = false, .comments = ""}), 0};
    parts.row_ids->ids_are_text = true;
  } else {
    Array array = naturals(InputFile(folder / "node_ids.bin"), 8);
    if (ids["type"] == "i64") array.dtype.kind = 'i';
    parts.row_ids = NodeTable{array_table(array), 0};
  }
}

}  // namespace

std::optional<Parts> open_gnnlab(const Path& folder, const ImportOptions& options, Report& report) {
  if (!entry_exists(folder / "indices.bin")) return std::nullopt;
  const auto dataset = std::make_shared<const Dataset>(open_dataset(folder));
  report.note("source", "a dataset in GNNLab's layout");
  Parts parts;
  parts.nodes = Stated{dataset->shape.nodes, (folder / "meta.txt").native() + " says"};
  const Array neighbors = naturals(dataset->neighbors, 4);
  const Array offsets = naturals(dataset->offsets, dataset->wide_offsets() ? 8 : 4);
  std::vector lanes{whole_lane(neighbors, "source"), row_lane(offsets, neighbors.size(), "target")};
  if (entry_exists(folder / "edge_weight.bin")) {
    lanes.push_back(whole_lane(naturals(InputFile(folder / "edge_weight.bin"), 4), "weight"));
    lanes.back().array.dtype.kind = 'f';
  } else if (entry_exists(folder / "prob_prefix_table.bin") ||
             entry_exists(folder / "prob_table.bin")) {
    report.warn(
        "the weight tables in {} are not carried over. To keep the weights, import the edge list "
        "that they were made from.",
        folder.native());
  }
  parts.edges = ordered_edges(
      array_table(neighbors.name, "a sparse matrix (csc)", std::move(lanes)), options, report);
  parts.edges.rows_from = 0;
  if (dataset->has_features()) parts.features.emplace_back(StoredFeatures{dataset});
  if (dataset->labels && !is_none(options.label_column)) parts.labels = StoredLabels{dataset, {}};
  if (options.features.empty()) parts.named_by = folder;
  for (const Split split : kSplits) {
    if (const auto& file = dataset->splits.at(split); file && file->size() > 0) {
      parts.splits.push_back(listed_split(array_table(naturals(*file, 4)), 0, split, true));
    }
  }
  parts.splits_from = folder;
  try {
    inherit_terms(folder, parts);
  } catch (const nlohmann::json::exception&) {
    fail(Kind::kInvalid, "the ids or names in {} are damaged. Copy the dataset again.",
         (folder / "manifest.json").native());
  }
  return parts;
}

Array feature_array(const Dataset& dataset) {
  const Path file = dataset.folder / "feat.bin";
  return {file,
          file,
          {'f', size_of(dataset.shape.feature_type)},
          {dataset.shape.nodes, dataset.shape.feature_dim}};
}

}  // namespace millrace::importers

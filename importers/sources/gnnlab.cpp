#include "importers/sources/gnnlab.h"

#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
#include "importers/sources/splits.h"
#include "importers/tables/array_table.h"

namespace millrace::importers {
namespace {

Array naturals(const InputFile& file, std::size_t bytes) {
  return {file.path(), file.path(), {'u', bytes}, {file.size() / bytes}};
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
  parts.edges = ordered_edges(
      array_table(neighbors.name, "a sparse matrix (csc)",
                  {whole_lane(neighbors, "source"), row_lane(offsets, neighbors.size(), "target")}),
      options, report);
  parts.edges.rows_from = 0;
  if (dataset->features) parts.features = feature_array(*dataset);
  if (dataset->labels && !is_none(options.label_column)) parts.labels = dataset;
  for (const Split split : kSplits) {
    if (const auto& file = dataset->splits.at(split); file && file->size() > 0) {
      parts.splits.push_back(listed_split(array_table(naturals(*file, 4)), 0, split, true));
    }
  }
  parts.splits_from = folder;
  for (const char* const file :
       {"node_ids.bin", "node_ids.txt", "edge_weight.bin", "prob_prefix_table.bin"}) {
    if (entry_exists(folder / file))
      report.warn("{} is not carried over. To keep it, import the original files again.",
                  (folder / file).native());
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

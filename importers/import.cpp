#include "importers/import.h"

#include "engine/dataset/meta.h"
#include "engine/dataset/shape.h"
#include "importers/sources/recognise.h"
#include "importers/sources/targets.h"
#include "importers/typed/edge_list_entries.h"
#include "importers/typed/open_entries.h"
#include "importers/typed/write_typed.h"
#include "importers/writers/features.h"
#include "importers/writers/graph.h"
#include "importers/writers/held_out_edges.h"
#include "importers/writers/labels.h"
#include "importers/writers/manifest.h"
#include "importers/writers/splits.h"
#include "importers/writers/staging.h"

namespace millrace::importers {
namespace {

/// The most that the dataset and the scratch files take at one time, as far as the files' starts
/// tell.
std::uint64_t disk_needed(const Parts& parts, const FeatureWriter& features,
                          std::optional<std::uint64_t> known_nodes, const ImportOptions& options,
                          const Work& work) {
  const std::uint64_t rows = std::min(parts.edges.table->estimated_rows, kMaxEdges);
  const std::uint64_t edges = rows * (is_undirected(parts.edges, options) ? 2 : 1);
  const bool weighted = parts.edges.weight.has_value();
  const auto beyond = [](std::uint64_t bytes, std::uint64_t memory) {
    return bytes - std::min(bytes, memory);
  };
  const std::uint64_t unnumbered =
      known_nodes ? 0 : beyond(rows * (weighted ? 12 : 8), work.memory / 4);
  const std::uint64_t sorting = beyond(edges * (weighted ? 10 : 6), work.memory / 2);
  const std::uint64_t graph = edges * (weighted ? 12 : 4);

  std::uint64_t nodes = known_nodes.value_or(0);
  for (const FeatureSource& source : parts.features) {
    if (const auto* table = std::get_if<FeatureTable>(&source); table && !known_nodes)
      nodes = std::max(nodes, table->nodes.table->estimated_rows);
  }
  const std::uint64_t feature_bytes = features.bytes(nodes);
  // An offset, a label and a place in a split.
  const std::uint64_t node_bytes = capped_product({nodes, 4 + 8 + 4});
  return std::max(sorting + std::max(unnumbered, graph), graph + feature_bytes) + node_bytes;
}

}  // namespace

Report import_dataset(const ImportOptions& options, const Work& work) {
  if (options.split) check_shares(*options.split);
  check_destination(options.out, options.source);
  Report report;
  report.accepted = options.accepted;
  work.progress->begin("looking at the files");
  if (std::optional<TypedParts> typed = open_typed_layout(options, work, report)) {
    write_typed(std::move(*typed), options.out, work, report);
    return report;
  }
  Source source = open_source(options, report);
  if (const std::optional<SchemaEntries> entries =
          edge_list_entries(source, options, work, report)) {
    // The entries open the edges again, and say what they find.
    std::erase_if(report.decisions,
                  [](const Report::Decision& each) { return each.topic == "edges"; });
    write_typed(open_entries(*entries), options.out, work, report);
    return report;
  }
  const Parts parts = find_parts(std::move(source), options, report);
  FeatureWriter features(parts.features, options, work, report);
  Numbering numbering(parts, options, work, report);
  const auto staged = stage_dataset(
      options.out, disk_needed(parts, features, numbering.known_size(), options, work));
  const Path& folder = staged->path();

  numbering.settle(folder / "numbering");
  DatasetShape shape{.nodes = numbering.ids().size()};
  shape.edges = write_graph(numbering, parts.edges, options, folder, work, report);
  shape.listed_links = write_held_out_edges(parts.edges, numbering.ids(), numbering.ids(), options,
                                            folder, work, report);
  ManifestEntries entries{.ids = write_original_ids(numbering.ids(), folder, report),
                          .undirected = report.undirected};
  // Before the features, which take longest, so that a fault here is met early.
  Labels labels = write_labels(parts.labels, numbering, options, folder, work, report);
  shape.classes = labels.class_names.size();
  shape.task = labels.task;
  if (wants_targets(options) && shape.task != options.task)
    fail(Kind::kInvalid,
         "--task is {}, and the source has no labels for that. Give them as --labels.",
         options.task->name);
  shape.splits = write_splits(parts, numbering, labels, options, folder, work, report);
  entries.target_offsets = labels.target_offsets;
  entries.class_names = std::exchange(labels, {}).class_names;
  entries.features = features.write(shape.nodes, &numbering, folder);
  shape.feature_dim = entries.features.width;
  shape.feature_type = entries.features.type;

  write_manifest(folder, shape, parts, entries);
  // GNNLab sizes its random features and labels by these.
  if (entries.features.columns.empty()) shape.feature_dim = kRandomFeatureDim;
  if (shape.classes == 0) shape.classes = kRandomClasses;
  check_stop(work.stop);
  commit_dataset(*staged, shape);
  return report;
}

Report import_schema(const SchemaEntries& entries, const ImportOptions& options, const Work& work) {
  check_destination(options.out, options.source);
  work.progress->begin("looking at the files");
  Report report;
  write_typed(open_entries(entries), options.out, work, report);
  return report;
}

}  // namespace millrace::importers

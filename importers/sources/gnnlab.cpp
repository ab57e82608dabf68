#include "importers/sources/gnnlab.h"

#include <nlohmann/json.hpp>

#include "engine/dataset/manifest.h"
#include "engine/dataset/typed_layout.h"
#include "engine/dataset/weights.h"
#include "importers/sources/columns.h"
#include "importers/sources/edge_list.h"
#include "importers/sources/splits.h"
#include "importers/tables/array_table.h"
#include "importers/tables/text_records.h"
#include "importers/tables/text_table.h"

namespace millrace::importers {
namespace {

Array naturals(const InputFile& file, std::size_t bytes) {
  return {file.path(), file.path(), {'u', bytes}, {file.size() / bytes}};
}

/// A dataset's sources and targets, with the weights that its sampling tables were made from.
class TableWeights final : public Table {
 public:
  TableWeights(TablePtr ends, std::shared_ptr<const Dataset> dataset)
      : ends_(std::move(ends)), dataset_(std::move(dataset)) {
    require_weights(*dataset_);
    name = ends_->name;
    description = fmt::format("{}, with weights from {}", ends_->description,
                              dataset_->weights()[0]->path().filename().native());
    estimated_rows = ends_->estimated_rows;
    fields = ends_->fields;
    fields.push_back({"weight", std::vector<std::string>(fields[0].sample.size(), "1")});
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order /*order*/, const Work& work,
                     const Visit& visit) const override {
    std::vector<NodeId> sources;
    std::vector<NodeId> targets;
    const std::array by_end{&sources, &targets};
    std::uint64_t first = 0;
    // A table gives a node's weights only together, so the last node's edges wait for the rest.
    const auto pass_on = [&](std::size_t count) {
      constexpr std::size_t kStep = 1 << 15;
      const std::vector weights = weights_of(first, sources, std::span(targets).first(count));
      for (std::size_t at = 0; at < count; at += kStep) {
        Rows rows;
        rows.file = name;
        rows.first = rows.first_place = first + at;
        rows.count = std::min(kStep, count - at);
        for (const std::size_t column : wanted) {
          Column& out = rows.columns.emplace_back();
          const std::span ends = std::span(*by_end.at(column % 2)).subspan(at, rows.count);
          const std::span some = std::span(weights).subspan(at, rows.count);
          if (column == 2) {
            out.cells.assign(some.begin(), some.end());
          } else {
            out.integers.assign(ends.begin(), ends.end());
          }
        }
        visit(rows);
      }
      sources.erase(sources.begin(), sources.begin() + static_cast<std::ptrdiff_t>(count));
      targets.erase(targets.begin(), targets.begin() + static_cast<std::ptrdiff_t>(count));
      first += count;
    };
    ends_->scan(std::array<std::size_t, 2>{0, 1}, Order::kRows, work, [&](const Rows& rows) {
      for (std::size_t row = 0; row < rows.count; ++row) {
        sources.push_back(to_integer(rows.columns[0].at(row)).value_or(0));
        targets.push_back(rows.columns[1].integers[row]);
      }
      pass_on(std::ranges::lower_bound(targets, targets.back()) - targets.begin());
    });
    pass_on(targets.size());
    return first;
  }

 private:
  std::vector<float> weights_of(std::uint64_t first, std::span<const NodeId> sources,
                                std::span<const NodeId> targets) const {
    std::vector<float> weights(targets.size());
    dataset_->weights()[0]->read(first, std::span(weights));
    for (std::size_t start = 0, end = 1; start < targets.size(); start = end++) {
      while (end < targets.size() && targets[end] == targets[start]) ++end;
      decode_weights(*dataset_, targets[start], first + start, sources.subspan(start, end - start),
                     std::span(weights).subspan(start, end - start));
    }
    return weights;
  }

  TablePtr ends_;
  std::shared_ptr<const Dataset> dataset_;
};

/// Keeps the ids and names that an earlier import recorded.
void inherit_metadata(const Path& folder, Parts& parts) {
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
    parts.row_ids =
        NodeTable{open_text_table({file, {file}},
                                  {.separator = kWholeLines, .header = false, .comments = ""}),
                  0};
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
  const Array neighbors = naturals(dataset->neighbors(), 4);
  const Array offsets = naturals(dataset->offsets(), dataset->wide_offsets() ? 8 : 4);
  std::vector lanes{whole_lane(neighbors, "source"), row_lane(offsets, neighbors.size(), "target")};
  if (entry_exists(folder / "edge_weight.bin")) {
    lanes.push_back(whole_lane(naturals(InputFile(folder / "edge_weight.bin"), 4), "weight"));
    lanes.back().array.dtype.kind = 'f';
  }
  TablePtr edges = array_table(neighbors.name, "a sparse matrix (csc)", std::move(lanes));
  if (edges->fields.size() == 2 && !dataset->weights().empty() && !is_none(options.weight_column))
    edges = std::make_shared<TableWeights>(std::move(edges), dataset);
  parts.edges = ordered_edges(std::move(edges), options, report);
  parts.edges.states_direction = true;
  parts.edges.rows_from = 0;
  if (dataset->has_features()) parts.features.emplace_back(StoredFeatures{dataset});
  if (dataset->has_labels() && !is_none(options.label_column))
    parts.labels = StoredLabels{dataset, {}};
  if (options.features.empty()) parts.named_by = folder;
  for (const Split split : kSplits) {
    if (const InputFile* const file = dataset->split(split); file && file->size() > 0) {
      parts.splits.push_back(listed_split(array_table(naturals(*file, 4)), 0, split, true));
    }
  }
  parts.splits_from = folder;
  try {
    inherit_metadata(folder, parts);
  } catch (const nlohmann::json::exception&) {
    fail(Kind::kInvalid, "the ids or names in {} are damaged. Copy the dataset again.",
         (folder / "manifest.json").native());
  }
  return parts;
}

bool is_typed_dataset(const Path& folder) {
  return entry_exists(folder / relation_folder(0) / "meta.txt");
}

Array feature_array(const Dataset& dataset) {
  const Path file = dataset.folder / "feat.bin";
  return {file,
          file,
          {'f', size_of(dataset.shape.feature_type)},
          {dataset.shape.nodes, dataset.shape.feature_dim}};
}

}  // namespace millrace::importers

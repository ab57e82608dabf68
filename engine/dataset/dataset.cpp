#include "engine/dataset/dataset.h"

#include <strings.h>

#include <system_error>

#include <nlohmann/json.hpp>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "engine/dataset/file_sizes.h"
#include "engine/dataset/fingerprint.h"
#include "engine/dataset/meta.h"
#include "engine/dataset/typed_layout.h"
#include "engine/graph/graph.h"

namespace millrace {
namespace {

namespace fs = std::filesystem;

/// The first of the folder's entries that `matches`, by name, among the first thousand listed.
template <class Predicate>
std::optional<Path> find_entry(const Path& folder, Predicate matches) {
  std::optional<Path> found;
  std::error_code error;
  fs::directory_iterator entry(folder, error);
  for (int seen = 0; seen < 1000 && entry != fs::directory_iterator(); ++seen) {
    if (matches(entry->path()) && (!found || entry->path() < *found)) found = entry->path();
    entry.increment(error);
  }
  return found;
}

/// Points at a file that may be the missing `name`: feat.npy or Features.bin for feat.bin.
std::string lookalike_hint(const Path& folder, const Path& name) {
  const std::string stem = name.stem();
  const auto other = find_entry(folder, [&](const Path& entry) {
    return strncasecmp(entry.filename().c_str(), stem.c_str(), stem.size()) == 0;
  });
  if (!other) return "";
  return fmt::format(" The folder has {}, but only the exact name {} is read.",
                     excerpt(other->filename().native()), name.native());
}

Meta read_meta(const Path& folder, const Path& root) {
  std::error_code error;
  const fs::file_status status = fs::status(folder, error);
  if (error) {
    fail(Kind::kInvalid, "cannot open the dataset {}: {}. Give the folder that holds meta.txt.",
         folder.native(), error.message());
  }
  if (!fs::is_directory(status)) {
    fail(Kind::kInvalid, "{} is a file. Give the folder that holds meta.txt and indices.bin.",
         folder.native());
  }
  const Path path = folder / "meta.txt";
  if (!entry_exists(path)) {
    const auto inner = find_entry(
        folder, [&](const Path& entry) { return fs::is_regular_file(entry / "meta.txt", error); });
    if (inner) {
      fail(Kind::kInvalid, "{} is missing. The folder {} inside it has one: did you mean that?",
           path.native(), excerpt(inner->filename().native()));
    }
    fail(Kind::kInvalid,
         "{} is missing, so this is not a dataset, or its conversion did not finish.{}\n"
         "It needs a line each for NUM_NODE, NUM_EDGE, FEAT_DIM, NUM_CLASS, NUM_TRAIN_SET, "
         "NUM_VALID_SET and NUM_TEST_SET, as in \"NUM_NODE 2708\".",
         path.native(), lookalike_hint(folder, "meta.txt"));
  }
  return parse_meta(InputFile(path, root).read_text(kMiB), path);
}

using Roles = std::vector<ArraySpec::Role>;

/// Opens the arrays of some roles in one folder.
class DatasetOpener {
 public:
  DatasetOpener(const Path& folder, const Path& root, Roles roles)
      : folder_(folder), root_(root), roles_(std::move(roles)), meta_(read_meta(folder, root)) {}

  Dataset open() {
    const Manifest manifest = parse_manifest(folder_, root_);
    if (const Path path = folder_ / "manifest.json"; is_part() && !entry_exists(path))
      fail(Kind::kInvalid, "{} is missing. Copy or import the dataset again.", path.native());
    DatasetShape shape{.task = manifest.task, .listed_links = manifest.listed_links};
    shape.nodes = number(meta_.nodes, "NUM_NODE", "the number of nodes", 1);
    if (opens(ArraySpec::kGraph))
      shape.edges = number(meta_.edges, "NUM_EDGE", "the number of ids in indices.bin", 0);
    shape.feature_type = meta_.feature_type.value_or(FeatureType::kF32);
    shape.columns = std::ranges::count_if(
        manifest.columns, [](const Column& column) { return column.kind != ColumnKind::kBlock; });

    Dataset dataset{.folder = folder_,
                    .root = root_,
                    .shape = shape,
                    .manifest = manifest,
                    .warnings = meta_.warnings};
    if (dataset.typed()) return dataset;
    for (const ArraySpec* const array : arrays::kAll) {
      if (!opens(array->role) || !has(*array) || is_superseded(array, shape)) continue;
      dataset.files.emplace_back(array, InputFile(folder_ / array->file, root_));
    }
    if (opens(ArraySpec::kGraph)) {
      if (!dataset.wide_offsets()) require(arrays::kOffsets, "the graph needs it");
      require(arrays::kNeighbors, "the graph needs it");
      require_listed_links(shape);
    }
    if (shape.has_targets())
      require(arrays::kTargets, "manifest.json has a \"task\" that needs it");
    if (shape.columns > 0)
      require(arrays::kColumnTable, "manifest.json has \"features\" that are stored in it");
    if (opens(ArraySpec::kEnds)) {
      require(arrays::kEdgeSources, "a table of edges needs it");
      require(arrays::kEdgeTargets, "a table of edges needs it");
    }
    if (opens(ArraySpec::kFeatures)) settle_features(dataset);
    if (opens(ArraySpec::kLabels)) {
      settle_labels(dataset);
      for (const Split split : kSplits) settle_split(split, dataset);
    }
    check_file_sizes(dataset);
    check_manifest(dataset);
    return dataset;
  }

  void require(const ArraySpec& array, std::string_view reason) const {
    if (has(array)) return;
    fail(Kind::kInvalid, "{} is missing, and {}. Did the copy or conversion finish?{}",
         (folder_ / array.file).native(), reason, lookalike_hint(folder_, array.file));
  }

 private:
  std::uint64_t number(std::optional<std::uint64_t> value, std::string_view key,
                       std::string_view meaning, std::uint64_t least) const {
    const Path path = folder_ / "meta.txt";
    if (!value) {
      fail(Kind::kInvalid, "{} has no {} line. Add one that gives {}.{}", path.native(), key,
           meaning, meta_.warnings.empty() ? "" : "\n" + meta_.warnings.front());
    }
    if (*value < least) {
      fail(Kind::kInvalid, "{} says {} {}. Set it to {}.", path.native(), key, *value, meaning);
    }
    return *value;
  }

  bool has(const ArraySpec& array) const {
    return !array.file.empty() && entry_exists(folder_ / array.file);
  }

  void require_listed_links(const DatasetShape& shape) const {
    for (const ArraySpec* const array : arrays::kListedLinks) {
      if (array->file_bytes(shape) > 0) require(*array, "manifest.json has \"held_out_edges\"");
    }
  }

  bool opens(ArraySpec::Role role) const { return std::ranges::count(roles_, role) > 0; }

  /// Only a plain dataset has random values in place of those that it lacks.
  bool is_part() const { return !opens(ArraySpec::kGraph) || !opens(ArraySpec::kLabels); }

  /// Whether another file holds the same thing, or the manifest has no use for it.
  bool is_superseded(const ArraySpec* array, const DatasetShape& shape) const {
    using namespace arrays;
    const bool wide = has(kWideOffsets) && (shape.edges > UINT32_MAX || !has(kOffsets));
    if (array == &kOffsets || array == &kWideOffsets) return wide == (array == &kOffsets);
    if (array == &kLabelTable || array == &kTargets)
      return shape.has_targets() == (array == &kLabelTable);
    if (array == &kEdgeRows || array == &kEdgeTimes) return !is_part();
    if (array == &kValidEdges || array == &kTestEdges) return array->file_bytes(shape) == 0;
    if (array == &kPrefixTable) return has(kWeights);
    if (array == &kProbTable || array == &kAliasTable)
      return has(kWeights) || has(kPrefixTable) || !has(kProbTable);
    return array == &kColumnTable && shape.columns == 0;
  }

  void check_manifest(const Dataset& dataset) const {
    const Manifest& manifest = dataset.manifest;
    std::uint64_t width = 0;
    for (const Column& column : manifest.columns)
      width += column.kind == ColumnKind::kBlock ? column.width : 0;
    if (!manifest.columns.empty() && dataset.has_features() && width != dataset.shape.feature_dim) {
      fail(Kind::kInvalid,
           "{} describes {} in feat.bin, which has {}. Copy or import the dataset again.",
           (folder_ / "manifest.json").native(), counted(width, "feature"),
           commas(dataset.shape.feature_dim));
    }
    if (!manifest.target_offsets.empty() && manifest.target_offsets.size() != dataset.shape.classes)
      fail(Kind::kInvalid, "the \"target_offsets\" in {} are damaged. Copy the dataset again.",
           (folder_ / "manifest.json").native());
  }

  void settle_features(Dataset& dataset) const {
    std::uint64_t& dim = dataset.shape.feature_dim;
    if (dataset.features()) {
      dim = number(meta_.feature_dim, "FEAT_DIM", "the number of features a node has", 1);
      return;
    }
    if (is_part() && meta_.feature_dim.value_or(0) > 0)
      require(arrays::kFeatureTable, "meta.txt has a FEAT_DIM");
    if (dataset.columns() || is_part()) return;
    dim = meta_.feature_dim.value_or(0);
    if (dim == 0) dim = kRandomFeatureDim;
    dataset.feature_warning = dataset.warnings.emplace_back(
        dataset.manifest.imported
            ? "the dataset has no features, so a model learns an embedding for each node. "
              "--features gives it some."
            : fmt::format("there is no feat.bin, so training uses {} a node.{}",
                          counted(dim, "random feature"), lookalike_hint(folder_, "feat.bin")));
  }

  void settle_labels(Dataset& dataset) const {
    std::uint64_t& classes = dataset.shape.classes;
    if (is_part() && !dataset.has_labels()) require(arrays::kLabelTable, "a target needs it");
    if (dataset.has_labels()) {
      classes = number(meta_.classes, "NUM_CLASS", "the highest label plus one", 1);
      if (!dataset.shape.has_targets())
        dataset.shape.late_classes = std::min(dataset.manifest.late_classes, classes - 1);
      return;
    }
    classes = meta_.classes.value_or(0);
    if (classes == 0) classes = kRandomClasses;
    dataset.label_warning = dataset.warnings.emplace_back(
        dataset.manifest.imported
            ? "the dataset has no labels, which `predict` and `train --task link` do not need. "
              "To learn them, import it with --label-column or --labels."
            : "there is no label.bin, so training uses random labels and reports no accuracy." +
                  lookalike_hint(folder_, "label.bin"));
  }

  void settle_split(Split split, Dataset& dataset) const {
    const Path name = kSplitFiles.at(split);
    const std::string_view key = kSplitKeys.at(split);
    const std::optional<std::uint64_t> stated = meta_.splits.at(split);
    if (stated.value_or(0) > 0)
      require(*arrays::kSplitSets.at(split),
              fmt::format("meta.txt says {} {}", key, commas(stated.value_or(0))));
    const InputFile* const file = dataset.split(split);
    if (!file) return;
    dataset.shape.splits.at(split) = number(
        stated, key,
        fmt::format("the number of ids in {} ({})", name.native(), file->size() / sizeof(NodeId)),
        0);
  }

  Path folder_;
  Path root_;
  Roles roles_;
  Meta meta_;
};

Dataset open_table(const Dataset& whole, std::size_t table) {
  Roles roles{ArraySpec::kFeatures};
  if (whole.schema().tables[table].edges_of) roles.push_back(ArraySpec::kEnds);
  const bool timed = whole.schema().tables[table].timed;
  if (timed) roles.push_back(ArraySpec::kTimes);
  DatasetOpener opener(whole.folder / table_folder(whole.schema(), table), whole.root, roles);
  if (timed) opener.require(arrays::kRowTimes, "manifest.json says that the rows have times");
  Dataset part = opener.open();
  part.typed_title =
      fmt::format("{} in {}", excerpt(whole.schema().tables[table].name), whole.folder.native());
  return part;
}

void check_part(const Dataset& part, const Dataset& whole, std::size_t table) {
  if (!part.typed() && part.shape.nodes == whole.tables.at(table).shape.nodes) return;
  fail(Kind::kInvalid, "{} says NUM_NODE {}, and {} has {}. Copy or import the dataset again.",
       (part.folder / "meta.txt").native(), commas(part.shape.nodes),
       excerpt(whole.schema().tables[table].name), commas(whole.tables[table].shape.nodes));
}

Dataset open_relation(const Dataset& whole, std::size_t place) {
  const Schema::Relation& relation = whole.schema().relations[place];
  DatasetOpener opener(whole.folder / relation_folder(place), whole.root, {ArraySpec::kGraph});
  Dataset part = opener.open();
  check_part(part, whole, relation.target);
  if (relation.edge_table) opener.require(arrays::kEdgeRows, "the relation has a table of edges");
  if (whole.schema().has_edge_times(place))
    opener.require(arrays::kEdgeTimes, "manifest.json says that its edges or sources have times");
  part.shape.sources = whole.tables[relation.source].shape.nodes;
  if (relation.edge_table) part.shape.edge_rows = whole.tables[*relation.edge_table].shape.nodes;
  return part;
}

void open_ends(Dataset& whole, std::size_t table, const Schema::Relation& relation) {
  Dataset& edges = whole.tables[table];
  for (const auto& [array, type] : {std::pair(&arrays::kEdgeSources, relation.source),
                                    std::pair(&arrays::kEdgeTargets, relation.target)}) {
    Dataset& end = edges.relations.emplace_back(edges.folder, edges.root);
    end.shape.nodes = end.shape.edges = edges.shape.nodes;
    end.shape.sources = whole.tables[type].shape.nodes;
    end.is_end = true;
    end.manifest.max_degree = 1;
    end.files.emplace_back(&arrays::kNeighbors,
                           InputFile(edges.folder / array->file, edges.find(*array)->fd()));
  }
}

Dataset open_target(const Dataset& whole, std::size_t place) {
  const std::size_t table = whole.schema().targets[place].table;
  const Path folder = whole.folder / target_folder(place);
  if (whole.schema().targets[place].timed) {
    DatasetOpener opener(folder, whole.root, {ArraySpec::kLabels, ArraySpec::kTimes});
    for (const ArraySpec* const array : {&arrays::kRowTimes, &arrays::kExampleRows})
      opener.require(*array, "manifest.json says that the target has times");
    Dataset examples = opener.open();
    examples.shape.sources = whole.tables[table].shape.nodes;
    return examples;
  }
  Dataset labels = DatasetOpener(folder, whole.root, {ArraySpec::kLabels}).open();
  check_part(labels, whole, table);
  Dataset part = open_table(whole, table);
  std::ranges::move(labels.files, std::back_inserter(part.files));
  part.shape.task = part.manifest.task = labels.shape.task;
  part.shape.classes = labels.shape.classes;
  part.shape.late_classes = labels.shape.late_classes;
  part.shape.splits = labels.shape.splits;
  part.manifest.class_names = labels.manifest.class_names;
  part.manifest.target_offsets = labels.manifest.target_offsets;
  part.manifest.hidden_columns = labels.manifest.hidden_columns;
  part.manifest.periods = labels.manifest.periods;
  return part;
}

void open_parts(Dataset& whole) {
  raise_file_limit();
  const Schema& schema = whole.schema();
  whole.shape = {};
  for (std::size_t table = 0; table < schema.tables.size(); ++table) {
    check_part(whole.tables.emplace_back(open_table(whole, table)), whole, table);
    if (const auto relation = schema.tables[table].edges_of) {
      open_ends(whole, table, schema.relations[*relation]);
    } else {
      whole.shape.nodes += whole.tables.back().shape.nodes;
    }
  }
  for (std::size_t place = 0; place < schema.relations.size(); ++place)
    whole.shape.edges += whole.relations.emplace_back(open_relation(whole, place)).shape.edges;
  for (std::size_t place = 0; place < schema.targets.size(); ++place)
    whole.targets.push_back(open_target(whole, place));
}

/// The dataset, and then each of its parts.
std::vector<const Dataset*> with_parts(const Dataset& dataset) {
  std::vector all{&dataset};
  for (const auto* const parts : {&dataset.tables, &dataset.relations, &dataset.targets}) {
    for (const Dataset& part : *parts) all.push_back(&part);
  }
  return all;
}

}  // namespace

Dataset open_dataset(const Path& folder, const Path& root) {
  Dataset dataset =
      DatasetOpener(folder, root, {ArraySpec::kGraph, ArraySpec::kFeatures, ArraySpec::kLabels})
          .open();
  if (dataset.typed()) open_parts(dataset);
  return dataset;
}

std::vector<const InputFile*> Dataset::weights() const {
  std::vector found{find(arrays::kWeights), find(arrays::kPrefixTable), find(arrays::kProbTable),
                    find(arrays::kAliasTable)};
  std::erase(found, nullptr);
  return found;
}

void check_unchanged(const Dataset& dataset) {
  for (const Dataset* const part : with_parts(dataset)) {
    for (const auto& [array, file] : part->files) file.check_unchanged();
  }
}

std::vector<std::string> class_names_of(const Dataset& dataset) {
  std::vector<std::string> names;
  for (const nlohmann::json& name : nlohmann::json::parse(dataset.manifest.class_names))
    names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  while (names.size() < dataset.shape.classes) names.push_back(fmt::to_string(names.size()));
  return names;
}

std::string identity_of(const Dataset& dataset) {
  std::string text = dataset.typed() ? typed_manifest(dataset.schema()) : "";
  for (const Dataset* const part : with_parts(dataset)) {
    text += format_meta(part->shape);
    for (const auto& [array, file] : part->files)
      text += fmt::format("{} {} ", array->file, file.stamp());
    text += part->shape.task->name;
  }
  return digest_of(std::as_bytes(std::span(text)));
}

}  // namespace millrace

#pragma once

#include <optional>
#include <string>
#include <vector>

#include <algorithm>

#include "base/file.h"
#include "engine/dataset/arrays.h"
#include "engine/dataset/manifest.h"
#include "engine/dataset/shape.h"

namespace millrace {

/// A folder in GNNLab's layout, with its files open and their sizes agreeing with `shape`. A typed
/// dataset has no arrays of its own. Each of its parts is a Dataset with a share of them.
struct Dataset {  // NOLINT(misc-no-recursion)
  Path folder;
  Path root;  ///< Unless it is empty, no file outside it may be read.
  DatasetShape shape;
  Manifest manifest = {};
  /// In the table's order. Of several that can hold one thing, only the one to read.
  std::vector<std::pair<const ArraySpec*, InputFile>> files = {};
  std::vector<std::string> warnings = {};
  std::optional<std::string> label_warning = {};  ///< The one of those that a job on links ignores.
  std::string feature_warning = {};  ///< The one of those that says that features are random.

  // A typed dataset's parts, in the order of its schema. A relation's `nodes` are its target's. A
  // target is its table again, with labels and splits, unless it has times: its `nodes` are then
  // its examples. A table of edges has two relations, which lead to each of its rows from that
  // edge's source and from its target.
  std::vector<Dataset> tables = {};
  std::vector<Dataset> relations = {};
  std::vector<Dataset> targets = {};
  bool is_end = false;           ///< It is one of those two, and needs no offsets.
  std::string typed_title = {};  ///< Of a table, and of a target that is one.

  const Schema& schema() const { return manifest.schema; }
  /// What a message calls it.
  const std::string& title() const { return typed_title.empty() ? folder.native() : typed_title; }
  bool typed() const { return schema().typed(); }
  // A plain dataset is its own table, relation and target.
  const Dataset& table(std::size_t place) const { return typed() ? tables.at(place) : *this; }
  const Dataset& relation(std::size_t place) const { return typed() ? relations.at(place) : *this; }
  const Dataset& target(std::size_t place) const { return typed() ? targets.at(place) : *this; }

  /// Null if it has no such file.
  const InputFile* find(const ArraySpec& array) const {
    const auto found = std::ranges::find(files, &array, &decltype(files)::value_type::first);
    return found == files.end() ? nullptr : &found->second;
  }

  bool wide_offsets() const { return find(arrays::kWideOffsets) != nullptr; }
  const InputFile& offsets() const {
    return *find(wide_offsets() ? arrays::kWideOffsets : arrays::kOffsets);
  }
  const InputFile& neighbors() const { return *find(arrays::kNeighbors); }
  const InputFile* features() const { return find(arrays::kFeatureTable); }
  /// With these, feat.bin may be absent, and the shape's `feature_dim` is then 0.
  const InputFile* columns() const { return find(arrays::kColumnTable); }
  bool has_features() const { return features() != nullptr || columns() != nullptr; }
  const InputFile* labels() const {
    return find(shape.has_targets() ? arrays::kTargets : arrays::kLabelTable);
  }
  bool has_labels() const { return labels() != nullptr; }
  /// An empty split may have no file.
  const InputFile* split(Split which) const { return find(*arrays::kSplitSets.at(which)); }
  /// edge_weight.bin, or else GNNLab's prefix table, or else its two alias tables. Not yet checked.
  std::vector<const InputFile*> weights() const;
};

/// Takes the same short time at any size, since it reads meta.txt and little else.
/// Throws Error{Kind::kInvalid} naming the file, the numbers that disagree and the likely cause.
Dataset open_dataset(const Path& folder, const Path& root = {});

/// Refuses a dataset one of whose files has been written to since it was opened.
void check_unchanged(const Dataset& dataset);

/// One name for each class or target: the manifest's, or else its number.
std::vector<std::string> class_names_of(const Dataset& dataset);

/// The same for two datasets only if they have the very same files, unchanged, and read them alike.
std::string identity_of(const Dataset& dataset);

}  // namespace millrace

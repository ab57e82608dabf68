#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "engine/dataset/manifest.h"
#include "engine/dataset/shape.h"

namespace millrace {

/// A folder in GNNLab's layout, with its files open and their sizes agreeing with `shape`.
struct Dataset {
  Path folder;
  Path root;  ///< Unless it is empty, no file outside it may be read.
  DatasetShape shape;
  InputFile offsets;  ///< indptr.bin or indptr64.bin.
  InputFile neighbors;
  std::optional<InputFile> features;
  std::optional<InputFile> labels;                 ///< label.bin or targets.bin.
  std::array<std::optional<InputFile>, 3> splits;  ///< An empty split may have no file.
  std::vector<std::string> warnings;
  std::optional<std::string> label_warning = {};  ///< The one of those that a job on links ignores.
  /// edge_weight.bin, or else GNNLab's prefix table, or else its two alias tables. Not yet checked.
  std::vector<InputFile> weights = {};
  Manifest manifest = {};
  /// columns.bin. With it, feat.bin may be absent, and the shape's `feature_dim` is then 0.
  std::optional<InputFile> columns = {};
  std::string feature_warning = {};  ///< The one of `warnings` that says features are random.

  bool has_features() const { return features || columns; }
  /// The values in a row of columns.bin.
  std::uint64_t column_count() const {
    return std::ranges::count_if(
        manifest.columns, [](const Column& column) { return column.kind != ColumnKind::kBlock; });
  }

  bool wide_offsets() const { return offsets.path().filename() == "indptr64.bin"; }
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

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "engine/dataset/columns.h"
#include "engine/dataset/shape.h"
#include "engine/graph/schema.h"

namespace millrace {

/// The text of the dataset's manifest.json, if it has one. Refuses one that has a newer format
/// version, or requires a capability that this release lacks. Reading such a dataset by meta.txt
/// alone would misread it. `root` is as for InputFile.
std::optional<std::string> read_manifest(const Path& folder, const Path& root = {});

/// Where the nodes' original ids are.
struct IdSource {
  enum Type : std::uint8_t { kCounted, kSigned, kUnsigned, kText };
  Type type = kCounted;
  std::int64_t first = 0;  ///< If they are counted, node k has this id plus k.

  const char* file() const { return type == kText ? "node_ids.txt" : "node_ids.bin"; }
};

/// What a manifest says of the labels and the features.
struct Manifest {
  const Task* task = &kClassification;
  // JSON lists, which are empty if it names none.
  std::string class_names = "[]";
  std::string features = "[]";

  std::string undirected = {};  ///< "true" or "false", if it says how it was imported.
  IdSource ids = {};
  bool imported = false;  ///< Import or the Python client wrote it, and not GNNLab's tools.
  /// Empty if the manifest describes none, and feat.bin is then one block.
  std::vector<Column> columns = {};
  bool raw = false;                 ///< It requires "columns": only an encoder can read it.
  std::optional<double> fill = {};  ///< What import was told to put in empty cells.
  std::uint64_t cells_filled = 0;
  std::vector<std::string> missing_words = {};  ///< Those of import's --missing.
  /// For each column of a regression, what to add to targets.bin. Empty for zeros.
  std::vector<double> target_offsets = {};
  Schema schema = {};
  /// Of a relation in a dataset with times: the most edges that lead to one node.
  std::uint64_t max_degree = kMaxNodes;
  /// Of a target on edges: the columns that its label is made from, which its own edge hides.
  std::vector<std::string> hidden_columns = {};
  std::string periods = {};  ///< Of a target in time: how its examples and splits came about.
  /// Its last classes, which only its test period has.
  std::uint64_t late_classes = 0;
  std::array<std::uint64_t, 2> listed_links{};  ///< As in DatasetShape.
};

Manifest parse_manifest(const Path& folder, const Path& root = {});

/// A "features" list, of a manifest or of a model. Throws nlohmann::json::exception, or
/// Error{Kind::kInvalid}, for one that is damaged.
std::vector<Column> parse_columns(const std::string& list);

/// The version of a dataset that requires "columns" or "target_offsets", and of one that requires
/// "types", or "int8". Any other is version 1.
constexpr int kColumnsFormatVersion = 2;
constexpr int kTypedFormatVersion = 3;
constexpr int kInt8FormatVersion = 4;

/// The manifest.json of a dataset that requires nothing beyond GNNLab's layout.
std::string plain_manifest();

}  // namespace millrace

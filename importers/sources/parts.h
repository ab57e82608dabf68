#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/dataset/dataset.h"
#include "importers/tables/array.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// A number that a file states, and who states it: "graph.mtx says".
struct Stated {
  std::uint64_t number = 0;
  std::string by;
};

struct EdgeSource {
  TablePtr table;
  std::size_t src = 0;
  std::size_t dst = 1;
  std::optional<std::size_t> weight = {};
  /// Set if the format numbers nodes by their row, from this number, and not by their ids.
  std::optional<std::int64_t> rows_from = {};
  std::string undirected_because = {};        ///< Set if the source says that the graph is.
  bool states_direction = false;              ///< It says so, or says that it is not.
  std::optional<std::size_t> direction = {};  ///< The column in which each row says it.
  std::optional<Stated> count = {};
  bool count_binds = true;  ///< Otherwise the user may accept another number of rows.
  bool has_times = false;   ///< In other columns of the table.
};

/// A table each of whose rows is about one node.
struct NodeTable {
  TablePtr table;
  std::optional<std::size_t> id_column = {};  ///< Without one, row k is about node k.
  bool ids_are_rows = false;                  ///< That column has rows' numbers, and not ids.
  bool ids_are_text = false;                  ///< Whatever they look like.
};

struct FeatureTable {
  struct Source {
    std::size_t column = 0;
    bool one_hot = false;
    bool is_category = false;  ///< Whatever it looks like.
    std::string name = {};     ///< In place of the column's own.
  };

  NodeTable nodes;
  std::vector<Source> columns;
};

struct SparseFeatures {
  TablePtr entries;  ///< Row, column and value, with rows that never fall.
  std::uint64_t rows = 0;
  std::uint64_t width = 0;
};

/// The feat.bin and columns.bin of a dataset. They are joined with no others.
struct StoredFeatures {
  std::shared_ptr<const Dataset> dataset;
};

using FeatureSource = std::variant<Array, SparseFeatures, FeatureTable, StoredFeatures>;

struct LabelTable {
  NodeTable nodes;
  std::size_t column = 0;
  std::vector<std::string> class_names = {};  ///< If given, the labels are positions in it.
  bool negatives_mean_none = false;           ///< By the definition of its format.
};

/// The label.bin or targets.bin of a dataset.
struct StoredLabels {
  std::shared_ptr<const Dataset> dataset;
  std::vector<std::string> class_names;
};

/// A multi-label task's or a regression's columns.
struct TargetTable {
  NodeTable nodes;
  std::vector<std::size_t> columns;
  std::vector<std::string> names = {};  ///< If the source has them apart.
};

using LabelSource = std::variant<std::monostate, LabelTable, StoredLabels, TargetTable>;

/// The table that has the labels, or null.
inline const NodeTable* labelled_rows(const LabelSource& labels) {
  if (const auto* classes = std::get_if<LabelTable>(&labels)) return &classes->nodes;
  const auto* targets = std::get_if<TargetTable>(&labels);
  return targets ? &targets->nodes : nullptr;
}

/// The times of a table's rows.
struct TimeSource {
  NodeTable rows;
  std::vector<std::size_t> columns;  ///< A time, or a date and its time of day.

  const Field& field() const { return rows.table->fields[columns[0]]; }
};

/// Puts some of a table's nodes into splits.
struct SplitRule {
  NodeTable nodes;
  std::vector<std::size_t> columns;
  std::function<std::optional<Split>(const Rows&, std::size_t row)> assign;
  bool lists_nodes = false;   ///< The table only names nodes: it adds none, and may repeat one.
  bool hidden_tests = false;  ///< Its test nodes have labels, which the source withholds.
};

/// Where each part of a dataset comes from. Only the starts of the files have been read.
struct Parts {
  EdgeSource edges;
  std::vector<FeatureSource> features;
  LabelSource labels;
  std::vector<SplitRule> splits;
  std::string splits_from;               ///< For the summary.
  std::optional<NodeTable> row_ids;      ///< The id of each row of the parts that have no ids.
  std::optional<std::int64_t> first_id;  ///< Or that of their first row, if the source gives it.
  std::optional<Stated> nodes;
  std::optional<TimeSource> times;
  std::optional<Path> named_by;  ///< The dataset whose manifest names these columns.
};

}  // namespace millrace::importers

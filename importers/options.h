#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "engine/dataset/shape.h"

namespace millrace::importers {

/// What the user says of a text file. Whatever is unset is told from the file's first lines.
struct TextOptions {
  std::string prefix = "--";  ///< Of the flags that set the next three, for messages.
  std::optional<std::string> separator = {};  ///< A space stands for any run of spaces and tabs.
  std::optional<bool> header = {};
  std::uint64_t skip_lines = 0;
  std::optional<std::string> comments = {};  ///< The characters that start a comment line.
  std::optional<char> decimal_mark = {};
  bool holds_edges = false;
  /// Of columns or of node types. A first row of words that has one of them is a header.
  std::vector<std::string> known_names = {};
};

/// A sign of a fault in the files, which may also be as the user meant it. Import refuses unless
/// --accept names it.
enum class Ambiguity : std::uint8_t {
  kSharedIds,
  kUnmatchedIds,
  kSimilarNames,
  kTotalsRow,
  kEdgeCount,
  kExtraColumn,
  kLabelLists,
  kLabelLikeFeature,
  kEarlyEdges,
  kStrayTimes,
};

constexpr std::array<std::string_view, 10> kAmbiguityNames{
    "shared-ids",   "unmatched-ids", "similar-names",      "totals-row",  "edge-count",
    "extra-column", "label-lists",   "label-like-feature", "early-edges", "stray-times"};

enum class IdType : std::uint8_t { kInteger, kText };

enum class DateOrder : std::uint8_t { kDayFirst, kMonthFirst, kYearFirst };

/// What the numbers in a column of times count.
enum class TimeScale : std::uint8_t {
  kSeconds,
  kMilliseconds,
  kMicroseconds,
  kNanoseconds,
  kTicks,
  kSpreadsheetDays,  ///< Since 1899-12-30.
};

/// Where the times of a table's rows are.
struct TimeOptions {
  std::vector<std::string> columns = {};  ///< A time, a date and its time of day, or "none".
  std::string file = {};
  std::string from = {};  ///< A column that names the node whose time a row has.
  std::string offset = {};
  std::optional<TimeScale> scale = {};

  bool is_none() const { return columns == std::vector<std::string>{"none"}; }
  /// Whether the user says that there are times.
  bool is_given() const {
    return (!columns.empty() && !is_none()) || !file.empty() || !from.empty() || !offset.empty() ||
           scale.has_value();
  }
};

/// Where a dataset goes, and what becomes of one that is there.
struct Destination {
  Path folder;
  bool overwrite = false;
};

/// The flags of `dataset import`. An input is a file, a folder of parts or "FILE.npz:KEY". A column
/// is a name, a number from 1, "last" or, where it is optional, "none". Empty means not given.
struct ImportOptions {
  std::string source;
  Destination out;
  std::vector<std::string> features;
  std::string labels;
  std::string node_ids;
  std::array<std::string, 3> split_files;
  std::array<std::string, 2> held_out_files;  ///< Of links, to validate and to test on.

  TextOptions edge_text{.holds_edges = true};
  TextOptions node_text{.prefix = "--node-"};

  std::string src_column;
  std::string dst_column;
  std::string weight_column;
  std::optional<bool> edges_in_rows;
  std::optional<bool> undirected;
  bool drop_duplicates = false;
  bool drop_self_loops = false;
  std::string src_type;
  std::string dst_type;
  std::optional<std::vector<std::string>> edge_features;

  TimeOptions time;

  std::string id_column;
  std::optional<IdType> id_type;
  std::optional<std::uint64_t> nodes;
  std::optional<std::int64_t> first_id;

  std::vector<std::string> drop_columns;
  std::vector<std::string> one_hot;
  std::string categories_from;
  std::vector<std::string> categories;
  std::vector<std::string> missing;
  std::optional<DateOrder> date_order;
  std::optional<float> fill;
  std::optional<FeatureType> feature_type;
  bool keeps_columns_raw = false;  ///< No column of single values goes to feat.bin.

  const Task* task = &kClassification;
  std::string label_column;  ///< For a task with targets, several between commas.
  std::string label_expression;
  std::optional<std::vector<std::string>> unlabelled;

  std::optional<std::array<double, 3>> split;
  std::string split_column;
  std::string split_name;
  std::string valid_from;
  std::string test_from;
  std::uint64_t seed = 0;

  std::set<Ambiguity> accepted;
  std::uint64_t memory_limit = 1'000'000'000;

  bool has_periods() const { return !valid_from.empty() || !test_from.empty(); }
  bool has_two_types() const { return src_type != dst_type; }
};

}  // namespace millrace::importers

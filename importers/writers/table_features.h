#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "importers/nodes/numbering.h"
#include "importers/writers/categories.h"
#include "importers/writers/column_survey.h"
#include "importers/writers/feature_file.h"
#include "importers/writers/value_counts.h"

namespace millrace::importers {

/// The length of the lists of numbers that the column starts with, or 0. Without brackets, they
/// must be three or more between commas, all of one length, and not a number like 1,200,300. Two
/// will do if the user has said that the decimal mark is a point.
std::size_t sampled_list_width(const Field& field, const ImportOptions& options);

/// Turns a table's columns into features.
///
/// Most large tables are plain numbers, and are read only once: the first `write` takes every
/// column for a block, and meanwhile surveys them. If `settle` then finds otherwise, `columns`
/// change and the table must be written again.
class TableFeatures {
 public:
  /// Reads the columns to be made one-hot, for their values.
  TableFeatures(const FeatureTable& source, const ImportOptions& options, Categories& categories,
                const Work& work, Report& report);

  /// Their entries of the manifest.
  std::vector<millrace::Column> columns() const;

  /// Fills the files' current bands. Returns the number of nodes that the table lacks.
  std::uint64_t write(const Numbering& numbering, FeatureFiles& files, Bits& has_row);

  /// Returns whether what was written stands.
  bool settle(FeatureType type, Report& report);

  /// Names each category's commonest values, after the last `write`.
  void name_categories(const Work& work);

  std::string describe() const;

 private:
  struct Feature {
    std::size_t column = 0;
    millrace::Column entry;
    CellFormat format;
    bool is_category = false;  ///< The user says so.
    bool is_list = false;      ///< In text.
    bool is_scalar = false;

    std::mutex mutex;  ///< For the rest, and `entry.missing`.
    ColumnSurvey survey;
    std::optional<ValueCounts> counts;
  };

  class RowMaker;

  void fill_absent(const Bits& present, std::uint64_t nodes, FeatureFiles& files) const;

  const FeatureTable* source_;
  const Table* table_;
  const ImportOptions* options_;
  std::deque<Feature> features_;
  bool surveyed_ = false;
  std::atomic<bool> is_in_vain_ = false;  ///< The survey has met what no block can hold.
  std::uint64_t absent_ = 0;
};

}  // namespace millrace::importers

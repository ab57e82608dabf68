#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "predict/node_names.h"

namespace millrace {

/// A table of predictions: its ids, perhaps a time and a class, and then numbers.
struct Predictions {
  std::uint64_t rows = 0;
  std::vector<std::string> id_columns;
  std::vector<const NodeNames*> names;  ///< For each of those.
  std::function<NodeId(std::uint64_t row, std::size_t column)> node;
  std::function<Time(std::uint64_t row)> time;           ///< Null unless it has that column.
  std::function<std::uint64_t(std::uint64_t row)> rank;  ///< Likewise.
  TimeUnit time_unit = TimeUnit::kMicroseconds;
  std::vector<std::string> class_names;  ///< Empty unless it has that column.
  std::vector<std::string> value_columns;
  /// Fills a row's numbers, and returns its class.
  std::function<std::size_t(std::uint64_t row, std::span<double> values)> fill;
  bool wide = false;  ///< The numbers are written as f64, and not f32.
};

/// Writes CSV, Parquet or .npy by the name's ending, whole or not at all. An array has only the
/// numbers, and a CSV file beside it the rest.
void write_predictions(const Path& out, bool overwrite, const Predictions& predictions,
                       const importers::Work& work, const Warn& warn);

}  // namespace millrace

#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/dataset/dataset.h"

namespace millrace {

/// Turns some of a row's raw values into inputs of the model. docs/defaults.md has the formulas.
struct Encoder {
  enum Method : std::uint8_t {
    kCopy,    ///< `width` values, as they are.
    kCurve,   ///< One value, interpolated from `from` to `to`; then its phase in each of `periods`.
    kOneHot,  ///< An input for each of `categories`, and with `other` one for all the rest.
    kDegree,  ///< As kCurve, of log(1 + the node's incoming edges). It reads no column.
    kMean,    ///< The mean of the first `width` inputs of the node's neighbours. Nor does this.
    kAge,     ///< A date in a job with times. It gives no input here, but an age in each history.
  };

  Method method = kCopy;
  std::uint64_t first = 0;  ///< Its first value's place in a row of the encoding's columns.
  std::uint64_t width = 1;
  std::vector<double> from = {};  ///< Ascending.
  std::vector<double> to = {};
  std::vector<double> periods = {};
  std::vector<std::string> categories = {};
  bool other = false;
  double missing = 0;          ///< What kCopy gives for a missing value. The others give zeros.
  bool flags_missing = false;  ///< A last input is 1 where the first value is missing.
  /// In a typed graph, the one that kDegree and kMean go by. A degree without one is always 0.
  std::string relation = {};

  /// Of `categories`, where they were chosen by those. One that the manifest did not name is "#7".
  std::vector<double> codes = {};

  double code(std::size_t category) const {
    return codes.empty() ? category_code(categories[category]) : codes[category];
  }
  bool is_constant() const { return method == kDegree && to == std::vector{1.0}; }
  bool reads_graph() const { return method == kDegree || method == kMean; }
  std::uint64_t inputs() const;
  double interpolate(double value) const;
};

/// How a model's inputs are made from a dataset. A job fits it, and the model's file keeps it.
struct Encoding {
  /// Those that it was fitted on, in that order. Their `first` counts through all of them.
  std::vector<Column> columns;
  std::vector<Encoder> encoders = {};
  /// Import put a number in that dataset's empty cells. This is NaN if the number is not known.
  std::optional<double> fill = {};
  /// What stood for a missing value in that dataset's tables, and so does in any later one.
  std::vector<std::string> missing_words = {};

  std::uint64_t values() const;  ///< In a row of `columns`.
  std::uint64_t inputs() const;
  bool has_degree() const;
  std::uint32_t ages() const;
  /// Whether the inputs are the values of `columns`, one for one.
  bool copies_all() const;
  /// For a table of the inputs: "age", "country=DE", "age missing".
  std::vector<std::string> input_names() const;
};

/// "12, from 9 numbers scaled, 1 category, the degree", for the plan.
std::string describe(const Encoding& encoding);

/// Numbers the columns through. Without any, a row is one nameless block of `width` values.
std::vector<Column> laid_out(std::vector<Column> columns, std::uint64_t width);

/// The encoding that copies those columns.
Encoding copy_of(std::vector<Column> columns, std::uint64_t width);

/// The one that has the value at this place in a row.
const Column& column_at(std::span<const Column> columns, std::uint64_t place);

/// "age", "country=DE", "embedding[3]" or "x3", for the value at this place in a row.
std::string value_name(std::span<const Column> columns, std::uint64_t place);

/// `column "age"`, or `column 3 of "embedding"`, for the value at this place in a row.
std::string describe_value(std::span<const Column> columns, std::uint64_t place);

/// As a manifest's "features", with only what finds the columns in another dataset.
std::string columns_json(std::span<const Column> columns);

std::string encoders_json(std::span<const Encoder> encoders);

/// For rows of `values` values. Nothing if the text is damaged.
std::optional<std::vector<Encoder>> parse_encoders(const std::string& json, std::uint64_t values);

}  // namespace millrace

#pragma once

#include <map>

#include "engine/features/encoding.h"
#include "scoring/request_json.h"

namespace millrace {

/// Reads a request's features as import and RawRows would read that row of a table.
class ColumnReader {
 public:
  /// `stored` is the type in which the dataset keeps its arrays. The encoding must outlive this.
  ColumnReader(const Encoding& encoding, FeatureType stored);

  /// One for each of the encoding's columns. The nameless are "array", "array2" and so on.
  const std::vector<std::string>& names() const { return names_; }

  /// `features` is an object by those names, in any letter case, or a list of all the values, or
  /// null. What it lacks is missing.
  std::vector<double> read(const RequestJson* features) const;

 private:
  std::size_t column_named(const std::string& name) const;
  void read_list(const RequestJson& values, std::span<double> row) const;
  void read_column(const Column& column, const RequestJson& value, std::span<double> out) const;
  double read_value(const Column& column, const RequestJson& value) const;
  void settle(const Column& column, std::span<double> values) const;

  const Encoding* encoding_;
  FeatureType stored_;
  std::vector<std::string> names_;
  std::map<std::string, std::size_t> exact_;
  std::multimap<std::string, std::size_t> folded_;
};

}  // namespace millrace

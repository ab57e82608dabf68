#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/features/encoding.h"

namespace millrace {

/// A dataset's own columns, numbered through. One without features has none.
std::vector<Column> columns_of(const Dataset& dataset);

/// Reads a dataset's rows as an encoding's columns have them. A column is found by its name, in any
/// letter case, and by its place where either side has no names.
class RawRows {
 public:
  /// Refuses a dataset that lacks a column that an encoder reads, or has something else in it.
  /// `owner` is what messages call the encoding's model. Both arguments must outlive this.
  RawRows(const Encoding& encoding, const Dataset& dataset, std::string owner);

  /// Fills `out` with the rows from `first` on, with NaN for a missing value. Any thread may call.
  void read(std::uint64_t first, std::span<double> out) const;

  /// Whether those rows are the rows of feat.bin.
  bool are_stored_so() const;

 private:
  enum class Conversion : std::uint8_t {
    kNone,
    kAbsent,    ///< The column is of another kind, so each of its values must be missing.
    kToCode,    ///< Of a category.
    kToOneHot,  ///< Through its code.
    kReorder,   ///< From one block of zeros and ones to another.
  };

  /// How one of the dataset's columns becomes one of the encoding's.
  struct Link {
    Column from;
    const Column* to = nullptr;
    Conversion conversion = Conversion::kNone;
    std::uint64_t offset = 0;                     ///< Within `to`.
    std::map<double, std::uint64_t> places = {};  ///< In `to`, by code or by place in `from`.
  };

  void link_by_name(std::span<const Column> stored, const std::vector<bool>& used);
  void link_by_place(std::span<const Column> stored);
  void link(const Column& from, const Column& to, std::uint64_t offset = 0);
  void check_fill() const;
  void find_stand_ins();
  void convert(const Link& link, std::span<const double> in, std::span<double> out) const;
  [[noreturn]] void refuse_kind(const Column& from, const Column& to) const;

  const Encoding* encoding_;
  const Dataset* dataset_;
  std::string owner_;
  std::vector<Link> links_;
  /// The numbers and codes of the encoding's missing words, where import has kept them as values.
  std::vector<double> stand_ins_;
};

}  // namespace millrace

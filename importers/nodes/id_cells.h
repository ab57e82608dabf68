#pragma once

#include <span>
#include <string>
#include <string_view>

#include "importers/options.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// Text if most of some column's first values are, or if any would not come out of an integer as
/// it went in. Otherwise integers, so that a stray word among numbers is a fault to report and not
/// one more node.
IdType id_type_of(std::span<const Field* const> columns);

/// The refusal of an id that is evidently a name, among ids that were taken for integers. Whoever
/// can read them all again as names catches it.
class NameAmongIntegers : public Error {
 public:
  explicit NameAmongIntegers(const std::string& message) : Error(Kind::kInvalid, message) {}
};

/// Reads node ids out of cells, and refuses those that are none, with their place.
struct IdCells {
  IdType type = IdType::kInteger;
  bool is_certain = false;  ///< The type was given, so "007" is 7, or "NA" is a name.

  Integer integer(const Rows& rows, std::size_t column, std::size_t row) const;

  /// Bytes that sort as the ids do: a name itself, or `integer_key`. They may lie in `scratch`.
  std::string_view key(const Rows& rows, std::size_t column, std::size_t row,
                       std::string& scratch) const;

  struct Keys {
    std::vector<std::string_view> views;
    std::string numbers;  ///< What some of them view.
  };

  /// The same for the rows `which`.
  void keys(const Rows& rows, std::size_t column, std::span<const std::uint32_t> which,
            Keys& out) const;
};

std::string integer_key(Integer id);
Integer integer_of_key(std::string_view key);

/// Refuses a name, of a node or a class, that is not UTF-8 or has a control character.
void check_name(std::string_view name, const Rows& rows, std::size_t row);

}  // namespace millrace::importers

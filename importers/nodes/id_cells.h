#pragma once

#include <span>
#include <string>
#include <string_view>

#include "importers/options.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// Text if most of these columns' first values are, or if any has zeros in front. Otherwise
/// integers, so that a stray word among numbers is a fault to report and not one more node.
IdType id_type_of(std::span<const Field* const> columns);

/// Reads node ids out of cells, and refuses those that are none, with their place.
struct IdCells {
  IdType type = IdType::kInteger;
  bool is_certain = false;  ///< The type was given, so "007" is 7, or "NA" is a name.

  Integer integer(const Rows& rows, std::size_t column, std::size_t row) const;

  /// Bytes that sort as the ids do: a name itself, or `integer_key`. They may lie in `scratch`.
  std::string_view key(const Rows& rows, std::size_t column, std::size_t row,
                       std::string& scratch) const;
};

std::string integer_key(Integer id);
Integer integer_of_key(std::string_view key);

/// Refuses a name, of a node or a class, that is not UTF-8 or has a control character.
void check_name(std::string_view name, const Rows& rows, std::size_t row);

}  // namespace millrace::importers

#include "importers/tables/table.h"

#include <algorithm>

#include "base/text.h"

namespace millrace::importers {

std::string Rows::place(std::size_t row) const {
  const std::uint64_t number = first_place + (offsets.empty() ? row : offsets[row]);
  return has_lines ? fmt::format("{}, line {}", file, number)
                   : fmt::format("{}, row {} (counting from 0)", file, number);
}

std::string Table::title(std::size_t column) const {
  const std::string& own = fields[column].name;
  return own.empty() ? fmt::format("column {}", column + 1) : excerpt(own);
}

std::string Table::flag_value(std::size_t column) const {
  return fields[column].name.empty() ? fmt::to_string(column + 1) : title(column);
}

bool Table::has_names() const {
  return std::ranges::any_of(fields, [](const Field& field) { return !field.name.empty(); });
}

}  // namespace millrace::importers

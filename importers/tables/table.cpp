#include "importers/tables/table.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace millrace::importers {

Cell Column::exact(std::size_t index) const {
  const auto found = std::ranges::lower_bound(untrimmed, std::pair(index, std::string_view()));
  return found != untrimmed.end() && found->first == index ? found->second : at(index);
}

void Column::add(const Cell& cell) {
  const auto* text = std::get_if<std::string_view>(&cell);
  const auto* kept =
      std::get_if<std::string_view>(&cells.emplace_back(text ? text_cell(*text) : cell));
  if (text && kept && kept->size() < text->size()) untrimmed.emplace_back(cells.size() - 1, *text);
}

std::string Rows::place(std::size_t row) const {
  const std::uint64_t number = first_place + (offsets.empty() ? row : offsets[row]);
  return has_lines ? fmt::format("{}, line {}", file, number)
                   : fmt::format("{}, row {} (counting from 0)", file, number);
}

int text_lead(const Field& field) {
  int lead = 0;
  for (const std::string& cell : field.sample) {
    if (!is_missing(cell)) lead += looks_numeric(cell) ? -1 : 1;
  }
  return lead;
}

std::uint64_t Table::count_rows(const Work& work) const {
  return scan(std::array<std::size_t, 1>{}, Order::kAny, work, [](const Rows& /*rows*/) {});
}

std::string Table::title(std::size_t column) const {
  const std::string& own = fields[column].name;
  return own.empty() ? fmt::format("column {}", column + 1) : excerpt(own);
}

std::string Table::flag_value(std::size_t column) const {
  return fields[column].name.empty() ? fmt::to_string(column + 1) : title(column);
}

bool Table::has_names() const {
  return std::ranges::any_of(
      fields, [](const Field& field) { return !field.name.empty() && !field.is_partition; });
}

}  // namespace millrace::importers

#include "importers/sources/splits.h"

#include <algorithm>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/tables/array_table.h"

namespace millrace::importers {
namespace {

constexpr std::array<Meaning, 3> kSplitMeanings{Meaning::kTrain, Meaning::kValid, Meaning::kTest};

bool is_binary(const Field& field) {
  return std::ranges::all_of(field.sample, [](const std::string& cell) {
    const double value = to_number(cell).value_or(-1);
    return value == 0 || value == 1;
  });
}

SplitRule mask_split(NodeTable nodes, std::size_t column, Split split) {
  const auto assign = [split](const Rows& rows, std::size_t row) -> std::optional<Split> {
    const Cell cell = rows.columns[0].at(row);
    const double value = to_number(cell, rows.decimal_mark).value_or(-1);
    if (value != 0 && value != 1)
      rows.refuse(row, "a mask holds 0 and 1, or true and false, and this is {}.",
                  excerpt(to_text(cell)));
    return value == 1 ? std::optional(split) : std::nullopt;
  };
  return {std::move(nodes), {column}, assign};
}

std::optional<Split> named_split(const Rows& rows, std::size_t row) {
  const Cell cell = rows.columns[0].at(row);
  if (is_missing(cell)) return std::nullopt;
  const std::string name = to_text(cell);
  for (const Split split : kSplits) {
    if (name_means(name, kSplitMeanings.at(split))) return split;
  }
  rows.refuse(row,
              "the split is {}, and must be train, valid, test or empty. To draw new splits "
              "instead, pass --split.",
              excerpt(name));
}

}  // namespace

SplitRule listed_split(const TablePtr& table, std::size_t column, Split split, bool ids_are_rows) {
  const Field& field = table->fields[column];
  if (field.sample.size() > 2 && is_binary(field)) return mask_split({table}, column, split);
  return {.nodes = {table, column, ids_are_rows},
          .columns = {},
          .assign = [split](const Rows& /*rows*/, std::size_t /*row*/) { return split; },
          .lists_nodes = true};
}

SplitRule array_split(const Array& array, Split split, bool ids_are_rows,
                      const ImportOptions& options, Report& report) {
  const bool several = array.shape.size() == 2 && std::ranges::min(array.shape) > 1;
  if (!several) return listed_split(array_table(array), 0, split, ids_are_rows);
  const std::size_t axis = array.shape[0] <= array.shape[1] ? 0 : 1;
  const Integer index =
      options.split_name.empty() ? 0 : to_integer(options.split_name).value_or(-1);
  if (index < 0 || index >= Integer{array.shape[axis]}) {
    fail(Kind::kInvalid, "--split-name is {}, and {} holds splits 0 to {}.",
         excerpt(options.split_name), array.name, array.shape[axis] - 1);
  }
  if (split == kTrainSplit && !options.split) {
    report.note("split", "number {} of the source's {} (--split-name chooses, from 0)", index,
                array.shape[axis]);
  }
  return listed_split(array_table(array.name, array.describe(), {matrix_lane(array, axis, index)}),
                      0, split, ids_are_rows);
}

std::vector<SplitRule> column_splits(const NodeTable& nodes, const std::string& split_column) {
  const Table& table = *nodes.table;
  if (is_none(split_column)) return {};
  const auto named = split_column.empty() ? column_meaning(table, Meaning::kSplit, "--split-column")
                                          : find_column(table, split_column, "--split-column");
  if (named) return {{nodes, {*named}, named_split}};
  std::vector<SplitRule> rules;
  for (const Split split : kSplits) {
    const auto column = column_meaning(table, kSplitMeanings.at(split), "--split-column");
    if (column && is_binary(table.fields[*column])) {
      rules.push_back(mask_split(nodes, *column, split));
    } else if (split == kTrainSplit) {
      break;  // Alone, a column named "valid" or "test" is likely a feature.
    }
  }
  return rules;
}

}  // namespace millrace::importers

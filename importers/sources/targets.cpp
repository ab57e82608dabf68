#include "importers/sources/targets.h"

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <numeric>

#include "base/text.h"
#include "importers/sources/columns.h"
#include "importers/tables/array_table.h"

namespace millrace::importers {

TargetTable table_targets(const NodeTable& nodes, const ImportOptions& options,
                          std::vector<std::size_t> usual) {
  if (options.label_column.empty()) return {nodes, std::move(usual)};
  std::vector<std::string> names;
  boost::split(names, options.label_column, boost::is_any_of(","));
  TargetTable targets{nodes, {}};
  for (const std::string& name : names) {
    const std::size_t column =
        find_column(*nodes.table, std::string(trimmed(name)), "--label-column");
    if (std::ranges::count(targets.columns, column) > 0)
      fail(Kind::kInvalid, "--label-column names {} twice.", nodes.table->title(column));
    targets.columns.push_back(column);
  }
  return targets;
}

bool lists_labels(const Field& field) {
  const std::set<std::string> cells(field.sample.begin(), field.sample.end());
  return std::ranges::any_of(cells, [&](const std::string& cell) {
    const std::size_t mark = cell.find_first_of("|;,");
    return mark != std::string::npos && mark > 0 && !looks_numeric(cell) &&
           cells.contains(cell.substr(0, mark));
  });
}

TargetTable array_targets(const Array& array) {
  if (array.shape.size() != 2 || array.shape[0] == 1) return {{array_table(array)}, {0}};
  if (array.shape[1] == 0 || array.shape[1] > kMostTargets)
    fail(Kind::kInvalid,
         "{} is {}, and must have a row for each node, of 1 to {} values. Is it transposed?",
         array.name, array.describe(), commas(kMostTargets));
  std::vector<std::size_t> columns(array.shape[1]);
  std::iota(columns.begin(), columns.end(), 0);
  std::vector<Lane> lanes;
  lanes.reserve(columns.size());
  for (const std::size_t column : columns) lanes.push_back(matrix_lane(array, 1, column));
  return {{array_table(array.name, array.describe(), std::move(lanes))}, columns};
}

}  // namespace millrace::importers

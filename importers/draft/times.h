#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "importers/draft/keys.h"

namespace millrace::importers {

/// Where a table seems to have its rows' times.
struct FoundTimes {
  std::vector<std::size_t> columns = {};
  std::optional<std::size_t> from = {};  ///< Or else a reference to a table that has times.
  std::string doubt = {};                ///< A sentence on a column that was passed over.
  bool declines_default = false;         ///< Import would take a column that will not do.
};

/// Whether the table's rows name others, and none names them.
bool holds_events(std::span<const TableKeys> keys, std::size_t table);

/// One for each table.
std::vector<FoundTimes> guess_times(std::span<const TableProfile> tables,
                                    std::span<const TableKeys> keys);

}  // namespace millrace::importers

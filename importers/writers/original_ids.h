#pragma once

#include <optional>
#include <string>

#include "importers/nodes/node_ids.h"
#include "importers/report.h"

namespace millrace::importers {

/// Where the user's id of each node is kept.
struct OriginalIds {
  /// Set if node k has the id `first` + k. There is no file then.
  std::optional<std::int64_t> first;
  std::string file;
  std::string type;  ///< "i64" or "u64" in node_ids.bin, or "text" in node_ids.txt.
};

OriginalIds write_original_ids(const NodeIds& ids, const Path& folder, Report& report);

}  // namespace millrace::importers

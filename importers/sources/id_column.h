#pragma once

#include <string>
#include <string_view>

#include "importers/sources/parts.h"

namespace millrace::importers {

/// "user_id" and "paperId", but not "paid".
bool ends_in_id(std::string_view name);

/// Whether the column is named like an id, and its first values could be ids.
bool looks_like_ids(const Field& field);

/// Finds the column of node ids: the one that --id-column gives, one named like an id, or else the
/// first if it can be one. A table of one column has none. Refuses where it cannot tell.
/// With `may_repeat`, a node may have a row for each of its labels.
NodeTable find_ids(TablePtr table, const std::string& id_column, bool may_repeat = false);

/// Likewise for a table that is there only for its ids, so that a lone column holds them.
NodeTable require_ids(TablePtr table, const std::string& id_column);

}  // namespace millrace::importers

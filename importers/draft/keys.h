#pragma once

#include <optional>
#include <string>
#include <vector>

#include "importers/draft/profile.h"

namespace millrace::importers {

/// A column that names nodes.
struct FoundReference {
  std::size_t column = 0;
  std::optional<std::size_t> table = {};  ///< Whose ids they are.
  std::string type = {};                  ///< Or else a name for a type that has no table.
  std::string guess = {};                 ///< Why it is taken for one, unless that is evident.
  bool dangles = false;                   ///< It has ids that the table lacks.
};

struct TableKeys {
  std::optional<std::size_t> id;
  std::string id_guess;
  std::vector<FoundReference> references;  ///< In the order of their columns.
};

/// Finds each table's ids and references: as declared, or else from names and values.
std::vector<TableKeys> find_keys(std::span<const TableProfile> tables);

}  // namespace millrace::importers

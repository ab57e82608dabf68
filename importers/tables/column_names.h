#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::importers {

/// What a column holds, by the names that people give such columns.
enum class Meaning : std::uint8_t {
  kSource,
  kTarget,
  kWeight,
  kId,
  kLooseId,  ///< The id if no other column is: "name", say.
  kIndex,    ///< The row labels that pandas saves, which may be ids or only a count.
  kLabel,
  kLooseLabel,  ///< The label in a file of labels, and maybe a feature in any other.
  kSplit,
  kTrain,
  kValid,
  kTest,
};

/// In lower case, and with only its letters and digits: "nodeid" for "Node ID".
std::string simplified(std::string_view name);

bool name_means(std::string_view name, Meaning meaning);

/// Whether the name has any of those meanings.
bool is_column_name(std::string_view name);

/// Whether it is a usual word for one end of a log of purchases or ratings, as "user" is.
bool names_usual_end(std::string_view name);

/// In lower case, and split at marks, digits and capitals: "user" and "id" for "UserID2".
std::vector<std::string> words_of(std::string_view name);

/// Whether the names of an edge's ends may be of two kinds of thing, as "user_id" and "item_id"
/// are, and "from_user" and "to_user" are not.
bool name_two_kinds(std::string_view source, std::string_view target);

/// "user" for "from_user_id", as a name for that end's type. Empty if the name has only a role.
std::string type_of_end(std::string_view name);

/// What a column or a table is named for, without words such as "id" and without a plural's ending.
/// It is the same for "categoryId" and "categories", and is only for comparing.
std::string kind_named(std::string_view name);

/// Whether it names a node by its relation to another of the same kind, as "manager_id" does.
bool names_relative(std::string_view name);

}  // namespace millrace::importers

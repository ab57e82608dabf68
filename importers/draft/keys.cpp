#include "importers/draft/keys.h"

#include <boost/algorithm/string/predicate.hpp>
#include <numeric>

#include "base/text.h"
#include "importers/sources/columns.h"

namespace millrace::importers {
namespace {

constexpr const char* kUnnamedType = "node";

/// The kinds that each run of the name's last words is named for, the longest first.
std::vector<std::string> trailing_kinds(std::string_view name) {
  std::vector<std::string> kinds;
  const std::vector words = words_of(name);
  for (std::size_t first = 0; first < words.size(); ++first) {
    std::string tail;
    for (const std::string& word : std::span(words).subspan(first)) tail += word + " ";
    if (const std::string kind = kind_named(tail); !kind.empty()) kinds.push_back(kind);
  }
  return kinds;
}

bool is_plural(std::string_view name) {
  return name.ends_with('s') && !name.ends_with("ss") && !name.ends_with("us");
}

class KeyFinder {
 public:
  explicit KeyFinder(std::span<const TableProfile> tables)
      : tables_(tables), keys_(tables.size()) {}

  std::vector<TableKeys> find() && {
    for (std::size_t table = 0; table < tables_.size(); ++table) take_evident_id(table);
    // Of tables that share a column of ids, the largest lists the nodes.
    std::vector<std::size_t> by_size(tables_.size());
    std::iota(by_size.begin(), by_size.end(), 0);
    std::ranges::stable_sort(by_size, std::greater(), [&](std::size_t table) {
      return std::pair(tables_[table].rows, tables_[table].columns.size());
    });
    for (const std::size_t table : by_size) guess_id(table);
    for (std::size_t table = 0; table < tables_.size(); ++table) find_references(table);
    for (std::size_t table = 0; table < tables_.size(); ++table) imply_types(table);
    for (std::size_t table = 0; table < tables_.size(); ++table) join_labels(table);
    for (TableKeys& keys : keys_) std::ranges::sort(keys.references, {}, &FoundReference::column);
    return std::move(keys_);
  }

 private:
  const std::string& name_of(std::size_t table, std::size_t column) const {
    return tables_[table].column_name(column);
  }

  /// The columns that could hold ids.
  std::vector<std::size_t> candidates(std::size_t table) const {
    std::vector columns = live_columns(*tables_[table].table);
    std::erase_if(columns, [&](std::size_t column) {
      const ColumnProfile& profile = tables_[table].columns[column];
      return !profile.values || profile.filled == 0 || is_index(*tables_[table].table, column);
    });
    return columns;
  }

  bool is_unique(std::size_t table, std::size_t column) const {
    const ColumnProfile& profile = tables_[table].columns[column];
    return profile.values && !profile.values->has_repeats() &&
           profile.filled == tables_[table].rows;
  }

  /// The share of a column's values that are ids of `other`.
  double share(std::size_t table, std::size_t column, std::size_t other) const {
    const auto& values = tables_[table].columns[column].values;
    const std::optional<std::size_t> id = keys_[other].id;
    if (!id) return 0;
    const auto& ids = tables_[other].columns[*id].values;
    return values && ids ? values->share_in(*ids).value_or(1) : 0;
  }

  /// The two columns of a plain edge list: named "source" and "target", or the only two.
  std::vector<std::size_t> ends_of(std::size_t table) const {
    std::vector columns = candidates(table);
    std::vector<std::size_t> ends;
    for (const Meaning meaning : {Meaning::kSource, Meaning::kTarget}) {
      const auto found = std::ranges::find_if(
          columns, [&](std::size_t column) { return name_means(name_of(table, column), meaning); });
      if (found != columns.end()) ends.push_back(*found);
    }
    if (ends.size() == 2) return ends;
    const bool is_pair = columns.size() == 2 && live_columns(*tables_[table].table).size() == 2;
    const auto is_answer = [&](std::size_t column) {
      return name_means(name_of(table, column), Meaning::kLabel) ||
             name_means(name_of(table, column), Meaning::kSplit);
    };
    if (!is_pair || std::ranges::any_of(columns, is_answer)) columns.clear();
    return columns;
  }

  /// As "labels.csv" and "user_targets.csv" are.
  bool is_named_for_labels(std::size_t table) const {
    const std::vector words = words_of(tables_[table].name);
    return !words.empty() &&
           (name_means(words.back(), Meaning::kLabel) || words.back() == "targets") &&
           std::ranges::any_of(
               tables_[table].table->fields,
               [](const Field& field) { return name_means(field.name, Meaning::kLabel); }) &&
           tables_.size() > 1;
  }

  /// A declared key, or a column that is named "id" or for its own table.
  void take_evident_id(std::size_t table) {
    const TableProfile& profile = tables_[table];
    const std::vector<std::string>& declared = profile.declared.primary_key;
    if (declared.size() > 1 || (declared.empty() && is_named_for_labels(table))) return;
    int best = 0;
    for (const std::size_t column : candidates(table)) {
      const std::string& name = name_of(table, column);
      const bool is_own = !kind_named(name).empty() && kind_named(name) == kind_named(profile.name);
      int rank = 0;
      if (is_own && is_key_name(name)) rank = 1;
      if (is_unique(table, column) && (rank > 0 || name_means(name, Meaning::kId))) rank = 2;
      if (declared == std::vector{name}) rank = 3;
      if (rank <= best) continue;
      best = rank;
      keys_[table].id = column;
    }
    if (best == 1)
      keys_[table].id_guess =
          "it is named for the table, but has repeats or gaps that import refuses";
  }

  /// The first column, if its values differ and name no other table's rows.
  void guess_id(std::size_t table) {
    const std::vector columns = candidates(table);
    if (keys_[table].id || columns.empty() || !tables_[table].declared.primary_key.empty() ||
        is_named_for_labels(table))
      return;
    const auto keyed = std::ranges::find_if(
        columns, [&](std::size_t column) { return is_key_name(name_of(table, column)); });
    for (const std::size_t column : {columns[0], keyed == columns.end() ? columns[0] : *keyed}) {
      const std::string& name = name_of(table, column);
      const bool is_end = !tables_[table].table->has_names() || name_means(name, Meaning::kSource);
      if (!is_unique(table, column) || (is_end && !ends_of(table).empty()) ||
          by_name(table, column) || is_named_elsewhere(table, name))
        continue;
      if (!is_key_name(name) && !is_shared(table, name) &&
          kind_named(name) != kind_named(tables_[table].name) &&
          !(tables_[table].columns[column].has_text && is_referred_to(table, column)))
        continue;
      keys_[table].id = column;
      keys_[table].id_guess = "its values all differ";
      return;
    }
  }

  /// Whether the name is that of another table, which will take it for its own ids.
  bool is_named_elsewhere(std::size_t table, const std::string& name) const {
    return std::ranges::any_of(tables_, [&](const TableProfile& other) {
      return &other != &tables_[table] && !kind_named(name).empty() &&
             kind_named(other.name) == kind_named(name);
    });
  }

  bool is_shared(std::size_t table, const std::string& name) const {
    return !name.empty() && std::ranges::any_of(tables_, [&](const TableProfile& other) {
      return &other != &tables_[table] &&
             std::ranges::count(other.table->fields, name, &Field::name) > 0;
    });
  }

  bool is_referred_to(std::size_t table, std::size_t column) const {
    const auto& ids = tables_[table].columns[column].values;
    return std::ranges::any_of(tables_, [&](const TableProfile& other) {
      return &other != &tables_[table] &&
             std::ranges::any_of(other.columns, [&](const ColumnProfile& each) {
               return ids && each.values && each.values->share_in(*ids) == 1;
             });
    });
  }

  std::optional<FoundReference> as_declared(std::size_t table, std::size_t column) const {
    for (const auto& [from, to_table, to] : tables_[table].declared.foreign_keys) {
      if (!boost::iequals(from, name_of(table, column))) continue;
      for (std::size_t other = 0; other < tables_.size(); ++other) {
        const std::optional<std::size_t> id = keys_[other].id;
        if (id && boost::iequals(tables_[other].declared.name, to_table) &&
            (to.empty() || boost::iequals(to, name_of(other, *id))))
          return FoundReference{column, other};
      }
    }
    return std::nullopt;
  }

  /// The table that the column is named for, as "home_team_id" is for "teams", if most values
  /// agree.
  std::optional<FoundReference> by_name(std::size_t table, std::size_t column) const {
    const std::string& name = name_of(table, column);
    const bool keyed = is_key_name(name) || tables_[table].columns[column].has_text;
    std::vector kinds = trailing_kinds(name);
    // "orders" and "total_orders" count them.
    if (!keyed && is_plural(name)) kinds.clear();
    if (!keyed && kinds.size() > 1 && kind_named(type_of_end(name)) != kinds.back())
      kinds.resize(1);
    for (const std::string& kind : kinds) {
      for (std::size_t other = 0; other < tables_.size(); ++other) {
        const std::optional<std::size_t> id = keys_[other].id;
        if (!id || (other == table && column == id) ||
            (kind != kind_named(tables_[other].name) && kind != kind_named(name_of(other, *id))) ||
            share(table, column, other) < (is_key_name(name) ? 0.5 : 0.95))
          continue;
        const bool is_evident = is_key_name(name) && kind == kinds.front();
        return FoundReference{column, other, "", is_evident ? "" : "its name and values agree"};
      }
    }
    return std::nullopt;
  }

  /// The tables that a file is named for, in order: two for "author-paper".
  std::vector<std::size_t> in_file_name(std::size_t table) const {
    std::vector<std::size_t> found;
    const std::vector words = words_of(tables_[table].name);
    for (std::size_t first = 0; first < words.size(); ++first) {
      for (std::size_t end = words.size(); end > first; --end) {
        std::string run;
        for (const std::string& word : std::span(words).subspan(first, end - first)) run += word;
        const auto other = std::ranges::find_if(tables_, [&](const TableProfile& each) {
          return &each != &tables_[table] && keys_[&each - tables_.data()].id &&
                 !kind_named(run).empty() && kind_named(each.name) == kind_named(run);
        });
        if (other == tables_.end()) continue;
        found.push_back(other - tables_.begin());
        first = end - 1;
        break;
      }
    }
    return found;
  }

  std::optional<FoundReference> by_file_name(std::size_t table, std::size_t column) const {
    std::vector named = in_file_name(table);
    const std::vector ends = ends_of(table);
    if (named.empty()) return std::nullopt;
    if (ends.size() == 2 && named.size() > 1) {
      const auto fit = [&](std::size_t source, std::size_t target) {
        return share(table, ends[0], source) + share(table, ends[1], target);
      };
      if (fit(named.back(), named.front()) > fit(named.front(), named.back()))
        std::ranges::reverse(named);
    }
    const std::size_t other = ends.size() == 2 && column == ends[1] ? named.back() : named.front();
    if (share(table, column, other) < 0.9) return std::nullopt;
    return FoundReference{column, other, "",
                          "the file is named for that table, and the values agree"};
  }

  /// The smallest table that has every value. Small integers are in many by chance, so they must
  /// also reach nearly to its last id, and cover a fair share of it.
  std::optional<FoundReference> by_values(std::size_t table, std::size_t column,
                                          bool is_end) const {
    const ColumnProfile& profile = tables_[table].columns[column];
    const double distinct = profile.values ? profile.values->distinct() : 0;
    const std::string& name = name_of(table, column);
    const bool keyed = is_end || is_key_name(name) || names_relative(name);
    if (!keyed && (!profile.has_text || distinct < 3)) return std::nullopt;
    if (names_relative(name) && share(table, column, table) == 1)
      return FoundReference{column, table, "", "it is named for a relative, and the values agree"};
    std::optional<std::size_t> best;
    for (std::size_t other = 0; other < tables_.size(); ++other) {
      const std::optional<std::size_t> id = keys_[other].id;
      if (!id || share(table, column, other) < 1 || (other == table && !profile.has_text)) continue;
      const std::uint64_t rows = tables_[other].rows;
      const Integer largest = tables_[other].columns[*id].largest;
      const bool is_telling =
          profile.has_text || is_end || largest > Integer{100} * rows ||
          (10 * profile.largest >= 9 * largest &&
           distinct >= 0.3 * static_cast<double>(std::min(rows, profile.filled)));
      if (is_telling && (!best || rows < tables_[*best].rows)) best = other;
    }
    if (!best) return std::nullopt;
    return FoundReference{column, best, "", "every value is one of that table's ids"};
  }

  void find_references(std::size_t table) {
    TableKeys& keys = keys_[table];
    const std::vector ends =
        keys.id && candidates(table).size() == 2 ? std::vector<std::size_t>() : ends_of(table);
    for (const std::size_t column : candidates(table)) {
      const std::string& name = name_of(table, column);
      // Ends that are named for kinds, as "user" and "item" are, say more than their values do.
      const bool is_end = (std::ranges::count(ends, column) > 0 && type_of_end(name).empty()) ||
                          (is_named_for_labels(table) && name_means(name, Meaning::kId));
      std::optional<FoundReference> found = as_declared(table, column);
      if (!found && (column == keys.id || (!is_end && name_means(name, Meaning::kLabel)))) continue;
      if (!found) found = by_name(table, column);
      if (!found && is_end) found = by_file_name(table, column);
      if (!found) found = by_values(table, column, is_end);
      if (!found) continue;
      found->dangles = share(table, column, found->table.value_or(0)) < 1;
      keys.references.push_back(*found);
    }
  }

  /// The columns that look like references, and that name no table's rows.
  std::vector<std::size_t> unresolved(std::size_t table) const {
    const TableKeys& keys = keys_[table];
    const std::vector ends = keys.id ? std::vector<std::size_t>() : ends_of(table);
    std::vector columns = candidates(table);
    std::erase_if(columns, [&](std::size_t column) {
      const std::string& name = name_of(table, column);
      const auto found = std::ranges::find(keys.references, column, &FoundReference::column);
      return column == keys.id || (found != keys.references.end() && found->table) ||
             (std::ranges::count(ends, column) == 0 &&
              (!is_key_name(name) || kind_named(name).empty()));
    });
    return columns;
  }

  /// Such a column names a type without a table, if it would join this table to another.
  void imply_types(std::size_t table) {
    TableKeys& keys = keys_[table];
    const std::vector columns = unresolved(table);
    const std::size_t links = columns.size() + keys.references.size();
    const std::vector ends = ends_of(table);
    const bool one_kind =
        ends.size() == 2 && !name_two_kinds(name_of(table, ends[0]), name_of(table, ends[1]));
    for (const std::size_t column : columns) {
      const std::string& name = name_of(table, column);
      bool is_elsewhere = false;
      for (std::size_t other = 0; other < tables_.size(); ++other) {
        is_elsewhere |=
            other != table && std::ranges::any_of(unresolved(other), [&](std::size_t each) {
              return kind_named(name_of(other, each)) == kind_named(name);
            });
      }
      if (!is_elsewhere && (keys.id || links < 2)) continue;
      std::string type = type_of_end(name);
      if (type.empty() && one_kind) type = type_of_end(name_of(table, ends[0]));
      keys.references.push_back({column,
                                 {},
                                 type.empty() ? kUnnamedType : type,
                                 "it looks like ids, and no table lists them"});
    }
  }

  /// A file of labels whose ids no table lists is about the nodes of a plain edge list.
  void join_labels(std::size_t table) {
    const auto has_nodes = [](const TableKeys& keys) {
      return std::ranges::count(keys.references, kUnnamedType, &FoundReference::type) > 0;
    };
    if (!is_named_for_labels(table) || std::ranges::none_of(keys_, has_nodes)) return;
    for (const std::size_t column : candidates(table)) {
      if (keys_[table].references.empty() && name_means(name_of(table, column), Meaning::kId))
        keys_[table].references.push_back({column, {}, kUnnamedType, "no table lists its ids"});
    }
  }

  std::span<const TableProfile> tables_;
  std::vector<TableKeys> keys_;
};

}  // namespace

std::vector<TableKeys> find_keys(std::span<const TableProfile> tables) {
  return KeyFinder(tables).find();
}

}  // namespace millrace::importers

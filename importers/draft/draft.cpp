#include "importers/draft/draft.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "base/text.h"
#include "engine/graph/schema.h"
#include "importers/draft/keys.h"
#include "importers/draft/times.h"
#include "importers/sources/columns.h"
#include "importers/sources/targets.h"

namespace millrace::importers {
namespace {

/// In quotes, unless every reader of YAML takes it for this very text.
std::string yaml_text(const std::string& text) {
  constexpr std::array kWords{"null", "true", "false", "yes", "no", "on", "off", "y", "n"};
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == '/';
  };
  const bool starts_plain =
      !text.empty() && (std::isalpha(static_cast<unsigned char>(text[0])) != 0 || text[0] == '/' ||
                        text.starts_with("../"));
  if (starts_plain && std::ranges::all_of(text, is_plain) &&
      std::ranges::none_of(kWords, [&](const char* word) { return boost::iequals(text, word); }))
    return text;
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::string comment(std::string text, std::string_view indent) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return fmt::format("{}# {}\n", indent, text);
}

/// Its name, or its number where a flag would not read the name as one column's.
std::string column_value(const Table& table, std::size_t column) {
  const std::string& name = table.fields[column].name;
  const bool is_clear = !name.empty() && is_utf8(name) && !is_none(name) && trimmed(name) == name &&
                        name.size() <= kLongestName &&
                        name.find_first_of(std::string_view(",\0", 2)) == std::string::npos &&
                        std::ranges::count(table.fields, name, &Field::name) == 1;
  return is_clear ? yaml_text(name) : fmt::to_string(column + 1);
}

/// The task that a column's first values suggest. Nothing if they hardly repeat, as names do.
std::optional<std::string_view> task_of(const Field& field) {
  if (field.has_lists || lists_labels(field)) return "multilabel";
  std::vector<std::string> cells = field.sample;
  std::erase_if(cells, [](const std::string& cell) { return is_missing(text_cell(cell)); });
  const std::size_t distinct = std::set(cells.begin(), cells.end()).size();
  const bool is_varied = cells.size() >= 10 && 2 * distinct > cells.size();
  if (is_mostly_text(field)) return is_varied ? std::nullopt : std::optional("classification");
  const auto is_fraction = [](const std::string& cell) {
    return looks_numeric(cell) && !to_integer(cell);
  };
  return is_varied || std::ranges::any_of(cells, is_fraction) ? "regression" : "classification";
}

/// As "is_fraud", "churned" and "rating" are.
bool may_be_outcome(const std::string& name) {
  constexpr std::array<std::string_view, 7> kStarts{"fraud", "churn",  "rating", "outcome",
                                                    "label", "target", "spam"};
  return simplified(name) == "y" ||
         std::ranges::any_of(words_of(name), [&](const std::string& word) {
           return std::ranges::any_of(
               kStarts, [&](std::string_view start) { return word.starts_with(start); });
         });
}

bool holds_outcome(const TableProfile& profile, std::size_t column) {
  const std::string& name = profile.column_name(column);
  return (name_means(name, Meaning::kLabel) || may_be_outcome(name)) &&
         task_of(profile.table->fields[column]);
}

/// Whether the column starts with "train", "valid", "test" and empty cells only.
bool holds_splits(const Field& field) {
  const auto means = [](Meaning split) {
    return [split](const std::string& cell) { return name_means(cell, split); };
  };
  const auto count = [&](const auto& is_wanted) {
    return std::ranges::count_if(field.sample, is_wanted);
  };
  const auto named =
      count(means(Meaning::kTrain)) + count(means(Meaning::kValid)) + count(means(Meaning::kTest));
  const auto empty = count([](const std::string& cell) { return is_missing(text_cell(cell)); });
  return named + empty == std::ssize(field.sample) &&
         (name_means(field.name, Meaning::kSplit) || count(means(Meaning::kTrain)) > 0);
}

struct DraftEntry {
  std::string name;
  std::vector<std::string> comments = {};
  std::vector<std::string> keys = {};
  bool is_offer = false;  ///< It is itself a comment.

  void set(std::string_view key, std::string_view value) {
    keys.push_back(fmt::format("{}: {}", key, value));
  }

  std::string text() const {
    std::string lines;
    for (const std::string& each : comments) lines += comment(each, "  ");
    const std::string line = fmt::format("{}: {{{}}}", yaml_text(name), fmt::join(keys, ", "));
    if (is_offer) return lines + comment(line, "  ");
    if (line.size() < 100) return lines + "  " + line + "\n";
    return lines + fmt::format("  {}:\n    {}\n", yaml_text(name), fmt::join(keys, "\n    "));
  }
};

class Drafter {
 public:
  Drafter(Profiles profiles, std::optional<Path> home)
      : profiles_(std::move(profiles)),
        keys_(find_keys(profiles_.tables)),
        times_(guess_times(profiles_.tables, keys_)),
        home_(std::move(home)) {}

  std::string draft(const Path& source) {
    if (std::ranges::all_of(keys_, [](const TableKeys& keys) { return keys.references.empty(); })) {
      fail(Kind::kInvalid,
           "{} has {}, and no column that names the rows of one. Name such columns for their "
           "tables, "
           "as customer_id is for customers, or write the schema by hand.{}",
           source.native(), counted(keys_.size(), "table"),
           profiles_.unused.empty() ? "" : "\nNot used: " + profiles_.unused.front());
    }
    for (const TableProfile& profile : profiles_.tables) names_.push_back(claim(profile.name));
    for (std::size_t table = 0; table < keys_.size(); ++table) add_table(table);
    for (const auto& [kind, name] : implied_) nodes_.push_back({name});

    std::string text =
        "# A draft. Read its guesses, and drop any column that is known only after the label is.\n";
    for (const std::string& reason : profiles_.unused) text += comment("Not used: " + reason, "");
    for (const auto& [title, entries] :
         {std::pair("nodes", &nodes_), {"edges", &edges_}, {"targets", &targets_}}) {
      if (!entries->empty()) text += fmt::format("{}:\n", title);
      for (const DraftEntry& entry : *entries) text += entry.text();
    }
    return text;
  }

 private:
  /// The name, made short and distinct from all others.
  std::string claim(std::string name) {
    if (name.empty() || name.size() > kLongestName / 2 || !is_utf8(name) ||
        std::ranges::any_of(name, [](unsigned char c) { return c < ' '; }))
      name = "table";
    std::string claimed = name;
    for (int number = 2; !taken_.insert(claimed).second; ++number)
      claimed = fmt::format("{}_{}", name, number);
    return claimed;
  }

  std::string type_of(const FoundReference& reference) {
    if (reference.table) return names_[*reference.table];
    std::string& name = implied_[reference.type];
    if (name.empty()) name = claim(reference.type);
    return name;
  }

  std::string file_of(const TableProfile& profile) const {
    const Input& input = profile.input;
    const Path given = input.key.empty() ? Path(input.name) : input.files[0];
    const Path full =
        full_path(given.has_parent_path() ? given.parent_path() : ".") / given.filename();
    const std::string path = home_ ? full.lexically_relative(*home_) : full;
    return yaml_text(input.key.empty() ? path : path + ":" + input.key);
  }

  /// The columns that are no ids, references or times.
  std::vector<std::size_t> other_columns(std::size_t table) const {
    std::vector columns = live_columns(*profiles_.tables[table].table);
    std::erase_if(columns, [&](std::size_t column) {
      return column == keys_[table].id || is_index(*profiles_.tables[table].table, column) ||
             std::ranges::count(keys_[table].references, column, &FoundReference::column) > 0 ||
             std::ranges::count(times_[table].columns, column) > 0;
    });
    return columns;
  }

  /// Whether the table only gives some of another's rows a label each, or has a row for each label.
  bool holds_only_labels(std::size_t table) const {
    const TableProfile& profile = profiles_.tables[table];
    const TableKeys& keys = keys_[table];
    if (keys.id || keys.references.size() != 1) return false;
    const auto& ids = profile.columns[keys.references[0].column].values;
    std::vector columns = other_columns(table);
    const std::size_t splits = std::erase_if(
        columns, [&](std::size_t column) { return holds_splits(profile.table->fields[column]); });
    return ids &&
           (!ids->has_repeats() || !times_[table].columns.empty() ||
            (splits == 0 && lists_many_labels(table))) &&
           columns.size() == 1 && holds_outcome(profile, columns[0]);
  }

  /// Repeated labels of only two values are more likely events, such as a month's outcome.
  bool lists_many_labels(std::size_t table) const {
    const TableProfile& profile = profiles_.tables[table];
    return std::ranges::any_of(other_columns(table), [&](std::size_t column) {
      const auto& values = profile.columns[column].values;
      return name_means(profile.column_name(column), Meaning::kLabel) && values &&
             values->distinct() > 2.5;
    });
  }

  /// Two references make an edge of a row that has both, and no id of its own. So they do of an
  /// event with an outcome, since a model reads the labels of earlier edges.
  bool holds_edges(std::size_t table) const {
    const TableProfile& profile = profiles_.tables[table];
    const TableKeys& keys = keys_[table];
    const auto is_outcome = [&](std::size_t column) { return holds_outcome(profile, column); };
    const bool is_labelled_event = !times_[table].columns.empty() && holds_events(keys_, table) &&
                                   std::ranges::any_of(other_columns(table), is_outcome);
    return (!keys.id || is_labelled_event) && keys.references.size() == 2 &&
           std::ranges::all_of(keys.references, [&](const FoundReference& each) {
             return profile.columns[each.column].filled == profile.rows;
           });
  }

  void add_table(std::size_t table) {
    const TableProfile& profile = profiles_.tables[table];
    DraftEntry entry{names_[table]};
    entry.set("file", file_of(profile));
    if (profile.header) {
      entry.set("header", "yes");
      entry.comments.emplace_back("Guess: the first row is a header.");
    }
    for (const FoundReference& reference : keys_[table].references) {
      if (reference.guess.empty()) continue;
      entry.comments.push_back(fmt::format("Guess: {} refers to {}: {}.",
                                           profile.table->title(reference.column),
                                           type_of(reference), reference.guess));
    }
    if (holds_only_labels(table)) {
      add_file_of_labels(table, entry);
      return;
    }
    const bool is_relation = holds_edges(table);
    is_relation ? describe_edges(table, entry) : describe_nodes(table, entry);
    describe_times(table, is_relation, entry);
    describe_columns(table, entry);
    (is_relation ? edges_ : nodes_).push_back(std::move(entry));
  }

  void describe_edges(std::size_t table, DraftEntry& entry) {
    const TableProfile& profile = profiles_.tables[table];
    std::vector ends = keys_[table].references;
    if (name_means(profile.column_name(ends[1].column), Meaning::kSource))
      std::swap(ends[0], ends[1]);
    entry.set("source", yaml_text(type_of(ends[0])));
    entry.set("target", yaml_text(type_of(ends[1])));
    entry.set("src_column", column_value(*profile.table, ends[0].column));
    entry.set("dst_column", column_value(*profile.table, ends[1].column));
    const std::optional<std::size_t> own = keys_[table].id;
    std::string ids = own ? column_value(*profile.table, *own) : "";
    for (const std::size_t column : other_columns(table)) {
      const ColumnProfile& seen = profile.columns[column];
      if (!is_key_name(profile.column_name(column)) || (!ids.empty() && ids != "none")) continue;
      const bool is_unique =
          seen.values && !seen.values->has_repeats() && seen.filled == profile.rows;
      ids = is_unique ? column_value(*profile.table, column) : "none";
    }
    if (!ids.empty()) entry.set("id_column", ids);
  }

  void describe_nodes(std::size_t table, DraftEntry& entry) {
    const Table& own = *profiles_.tables[table].table;
    const TableKeys& keys = keys_[table];
    entry.set("id_column", keys.id ? column_value(own, *keys.id) : "none");
    if (keys.id && !keys.id_guess.empty()) {
      entry.comments.push_back(
          fmt::format("Guess: {} holds the ids, since {}.", own.title(*keys.id), keys.id_guess));
    }
    std::vector<std::string> references;
    references.reserve(keys.references.size());
    for (const FoundReference& reference : keys.references)
      references.push_back(column_value(own, reference.column) + ": " +
                           yaml_text(type_of(reference)));
    if (!references.empty())
      entry.set("references", fmt::format("{{{}}}", fmt::join(references, ", ")));
    bool lacks_rows = false;
    for (std::size_t other = 0; other < keys_.size(); ++other) {
      for (const FoundReference& reference : keys_[other].references) {
        if (reference.table != table || !reference.dangles) continue;
        lacks_rows = true;
        entry.comments.push_back(fmt::format(
            "Check: {} of {} has ids that this table lacks. They become nodes without features.",
            profiles_.tables[other].table->title(reference.column), names_[other]));
      }
    }
    if (lacks_rows) entry.set("accept", "[unmatched-ids]");
  }

  /// An edge without a time exists once its ends do, so it needs no time_from.
  void describe_times(std::size_t table, bool is_relation, DraftEntry& entry) {
    const Table& own = *profiles_.tables[table].table;
    const FoundTimes& times = times_[table];
    if (!times.doubt.empty()) entry.comments.push_back("Check: " + times.doubt);
    std::vector<std::string> names;
    names.reserve(times.columns.size());
    for (const std::size_t column : times.columns) names.push_back(column_value(own, column));
    if (!names.empty()) {
      entry.set("time_column",
                names.size() == 1 ? names[0] : fmt::format("[{}]", fmt::join(names, ", ")));
      entry.comments.push_back(fmt::format("Guess: a row is known from the time in {} on.",
                                           list_columns(own, times.columns)));
    } else if (times.from && !is_relation) {
      entry.set("time_from", column_value(own, *times.from));
      entry.comments.push_back(
          fmt::format("Guess: a row is known as soon as its {} is. If not, set time_offset.",
                      own.title(*times.from)));
    } else if (times.declines_default) {
      entry.set("time_column", "none");
    }
  }

  /// Finds the labels, and settles the columns that import would refuse.
  void describe_columns(std::size_t table, DraftEntry& entry) {
    const TableProfile& profile = profiles_.tables[table];
    std::map<std::string_view, std::vector<std::string>> lists;
    for (const std::size_t column : other_columns(table)) {
      const std::string& name = profile.column_name(column);
      const ColumnProfile& seen = profile.columns[column];
      const bool is_label = name_means(name, Meaning::kLabel);
      if (holds_outcome(profile, column)) {
        DraftEntry target = target_of(table, column, entry.name);
        target.is_offer = !is_label;
        target.comments = {is_label ? fmt::format("Guess: {} holds labels.", excerpt(name))
                                    : fmt::format("Guess: {} may be what to learn. Until this is "
                                                  "a target, it is a feature.",
                                                  excerpt(name))};
        if (!times_[table].columns.empty() && !holds_events(keys_, table))
          target.comments.emplace_back(
              "Check: each row is judged at its own time, without what follows it. "
              "To judge it later, give a file of ids, times and labels.");
        targets_.push_back(std::move(target));
        if (is_label) continue;
      } else if (is_label || (!name_means(name, Meaning::kSplit) &&
                              holds_splits(profile.table->fields[column]))) {
        entry.comments.push_back(
            fmt::format("Dropped, since {} may hold labels or splits.", excerpt(name)));
        lists["drop_columns"].push_back(column_value(*profile.table, column));
        continue;
      }
      if (seen.fault.empty()) continue;
      lists[seen.is_category ? "categories" : "drop_columns"].push_back(
          column_value(*profile.table, column));
      entry.comments.push_back(
          (seen.is_category ? "Guess: categories, since " : "Dropped, since ") +
          boost::replace_first_copy(seen.fault, profile.table->name, profile.name));
    }
    for (const auto& [key, columns] : lists)
      entry.set(key, fmt::format("[{}]", fmt::join(columns, ", ")));
  }

  DraftEntry target_of(std::size_t table, std::size_t column, const std::string& owner,
                       bool has_row_each = false) {
    const Table& own = *profiles_.tables[table].table;
    const std::string& name = own.fields[column].name;
    const bool is_taken = std::ranges::count(targets_, name, &DraftEntry::name) > 0;
    DraftEntry target{is_taken ? names_[table] + "_" + name : name};
    target.set("for", yaml_text(owner));
    target.set("label_column", column_value(own, column));
    const std::optional<std::string_view> task =
        has_row_each ? "multilabel" : task_of(own.fields[column]);
    if (task && task != "classification") target.set("task", *task);
    const std::vector others = other_columns(table);
    const auto splits = std::ranges::find_if(
        others, [&](std::size_t other) { return holds_splits(own.fields[other]); });
    if (splits != others.end()) {
      target.set("split_column", column_value(own, *splits));
    } else if (has_name(own, "split")) {
      target.set("split_column", "none");
    }
    return target;
  }

  void add_file_of_labels(std::size_t table, DraftEntry entry) {
    const TableProfile& profile = profiles_.tables[table];
    const FoundReference& ids = keys_[table].references[0];
    const std::vector columns = other_columns(table);
    const std::size_t column = *std::ranges::find_if(
        columns, [&](std::size_t each) { return !holds_splits(profile.table->fields[each]); });
    entry.set("id_column", column_value(*profile.table, ids.column));
    const auto& values = profile.columns[ids.column].values;
    describe_times(table, /*is_relation=*/true, entry);
    const bool has_row_each = values && values->has_repeats() && times_[table].columns.empty();
    std::ranges::copy(target_of(table, column, type_of(ids), has_row_each).keys,
                      std::back_inserter(entry.keys));
    entry.comments.push_back(fmt::format("Guess: {} holds labels.", profile.table->title(column)));
    targets_.push_back(std::move(entry));
  }

  Profiles profiles_;
  std::vector<TableKeys> keys_;
  std::vector<FoundTimes> times_;
  std::optional<Path> home_;
  std::set<std::string> taken_;
  std::vector<std::string> names_;              ///< Of each table's entry.
  std::map<std::string, std::string> implied_;  ///< Of each type that has no table.
  std::vector<DraftEntry> nodes_;
  std::vector<DraftEntry> edges_;
  std::vector<DraftEntry> targets_;
};

}  // namespace

std::string draft_schema(const Path& source, const std::optional<Path>& home, const Work& work) {
  return Drafter(profile_tables(source, work), home).draft(source);
}

}  // namespace millrace::importers

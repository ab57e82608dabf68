#include "importers/draft/profile.h"

#include <set>

#include "base/text.h"
#include "engine/graph/schema.h"
#include "importers/sources/columns.h"
#include "importers/writers/table_features.h"

namespace millrace::importers {
namespace {

constexpr std::size_t kMostKeyColumns = 64;  ///< In a table.
constexpr std::size_t kMostCategoriesToOffer = 100;

/// A refusal on one line, without its advice on flags.
std::string finding_of(const Error& error) {
  std::string text = error.what();
  text.resize(std::min(text.find('\n'), text.size()));
  const std::size_t advice = text.rfind(". ", text.find(" --"));
  if (text.find(" --") != std::string::npos && advice != std::string::npos) text.resize(advice + 1);
  return text;
}

/// A table of words alone does not show whether it has a header. An export nearly always has one.
void open_with_header(TableProfile& profile, const Work& work) {
  try {
    profile.table = open_table(profile.input, {.known_names = {profile.name}}, work.memory);
    const auto starts_with_key = [](const Field& field) {
      return !field.sample.empty() && is_key_name(field.sample[0]);
    };
    if (profile.table->has_names() || std::ranges::none_of(profile.table->fields, starts_with_key))
      return;
  } catch (const Error& error) {
    if (std::string_view(error.what()).find("--header") == std::string_view::npos) throw;
  }
  profile.header = true;
  profile.table = open_table(profile.input, {.header = true}, work.memory);
}

void add_table(TableProfile profile, const Work& work, Profiles& profiles) {
  check_stop(work.stop);
  open_with_header(profile, work);
  if (profile.table->fields[0].sample.empty()) {
    profiles.unused.push_back(profile.table->name + " has no rows.");
  } else {
    profiles.tables.push_back(std::move(profile));
  }
}

void add_entry(const Path& entry, const Work& work, Profiles& profiles) {
  const Input input = open_input(entry);
  if (is_numpy(input))
    fail(Kind::kInvalid, "{} holds arrays, which have no names to tell their purpose by.",
         input.name);
  if (input.format != Format::kSqlite) {
    const std::string file = entry.filename();
    const std::string stem = is_packed(input.files[0]) ? entry.stem() : entry.filename();
    add_table({std::filesystem::is_directory(entry) ? file : Path(stem).stem().native(), input, {}},
              work, profiles);
    return;
  }
  for (const DeclaredTable& declared : list_tables(entry)) {
    const Input table{input.name + ":" + declared.name, input.files, input.format, declared.name};
    add_table({declared.name, table, {}, {}, declared}, work, profiles);
  }
}

/// Those that are named like keys come first, since a wide table has too many to sketch.
std::vector<std::size_t> key_columns(const TableProfile& profile) {
  const Table& table = *profile.table;
  std::vector columns = live_columns(table);
  std::erase_if(columns, [&](std::size_t column) {
    const Field& field = table.fields[column];
    return field.has_lists || (!is_mostly_text(field) &&
                               std::ranges::any_of(field.sample, [](const std::string& cell) {
                                 return looks_numeric(cell) && !to_integer(cell);
                               }));
  });
  std::ranges::stable_partition(columns, [&](std::size_t column) {
    const std::string& name = profile.column_name(column);
    return is_key_name(name) || std::ranges::count(profile.declared.primary_key, name) > 0 ||
           std::ranges::count(profile.declared.foreign_keys, name,
                              &DeclaredTable::ForeignKey::column) > 0;
  });
  columns.resize(std::min(columns.size(), kMostKeyColumns));
  return columns;
}

/// Watches a column as import would read it: as ids, and as a feature.
class ColumnWatch {
 public:
  ColumnWatch(const Table& table, std::size_t column, const ImportOptions& options,
              ColumnProfile& profile)
      : table_(&table), column_(column), options_(&options), profile_(&profile) {
    format_.missing = &options.missing;
    is_list_ = sampled_list_width(table.fields[column], options) > 0;
    try {
      if (!is_list_) format_.decimal_mark = decimal_mark_of(table, column, options);
    } catch (const Error& error) {
      profile.fault = finding_of(error);
    }
  }

  void add(const Cell& cell, const Rows& rows, std::size_t row) {
    if (!is_list_) survey_.add(cell, format_, rows, row);
    const auto* const text = std::get_if<std::string_view>(&cell);
    if (is_empty(cell) || (text && marks_missing(*text))) return;
    ++profile_->filled;
    if (few_.size() <= kMostCategoriesToOffer) few_.insert(to_text(cell));
    if (!profile_->values) return;
    const std::optional<Integer> number = to_unpadded_integer(cell, rows.decimal_mark);
    profile_->has_text = profile_->has_text || !number;
    profile_->largest = std::max(profile_->largest, number.value_or(0));
    profile_->values->add(
        std::hash<std::string>()(number ? fmt::to_string(*number) : to_text(cell)));
  }

  void finish() {
    if (profile_->values) profile_->values->settle();
    if (is_list_ || survey_.list_width() > 0 || !profile_->fault.empty()) return;
    try {
      Report unseen;
      survey_.decide(*table_, column_, /*is_category=*/false, *options_, format_, unseen);
    } catch (const Error& error) {
      profile_->fault = finding_of(error);
      const std::string_view message = error.what();
      if (message.find("--date-order") != std::string_view::npos)
        profile_->fault += " Set date_order to use it.";
      profile_->is_category = message.find("--categories") != std::string_view::npos &&
                              few_.size() <= kMostCategoriesToOffer &&
                              2 * few_.size() < profile_->filled;
    }
  }

 private:
  const Table* table_;
  std::size_t column_;
  const ImportOptions* options_;
  ColumnProfile* profile_;
  CellFormat format_;
  ColumnSurvey survey_;
  bool is_list_ = false;
  std::set<std::string> few_;
};

void read_table(TableProfile& profile, std::size_t capacity, const Work& work) {
  const Table& table = *profile.table;
  const ImportOptions options;
  profile.columns.resize(table.fields.size());
  for (const std::size_t column : key_columns(profile))
    profile.columns[column].values.emplace(capacity);
  std::vector<std::size_t> wanted;
  std::vector<ColumnWatch> watches;
  for (const std::size_t column : live_columns(table)) {
    ColumnProfile& seen = profile.columns[column];
    if (std::ranges::count(profile.declared.blobs, profile.column_name(column)) > 0) {
      seen.values.reset();
      seen.fault = fmt::format("{} of {} holds blobs.", table.title(column), table.name);
    } else if (!table.fields[column].has_lists) {
      wanted.push_back(column);
      watches.emplace_back(table, column, options, seen);
    }
  }
  profile.rows = table.estimated_rows;
  if (wanted.empty()) return;
  work.progress->begin("reading " + profile.name);
  profile.rows = table.scan(wanted, Order::kRows, work, [&](const Rows& rows) {
    for (std::size_t i = 0; i < watches.size(); ++i) {
      for (std::size_t row = 0; row < rows.count; ++row)
        watches[i].add(rows.columns[i].at(row), rows, row);
    }
  });
  for (ColumnWatch& watch : watches) watch.finish();
}

}  // namespace

bool is_key_name(std::string_view name) {
  constexpr std::array<std::string_view, 6> kWords{"id", "key", "fk", "pk", "uuid", "guid"};
  const std::vector words = words_of(name);
  return !words.empty() && (std::ranges::count(kWords, words.back()) > 0 ||
                            std::ranges::count(kWords, words.front()) > 0);
}

Profiles profile_tables(const Path& source, const Work& work) {
  Profiles profiles;
  work.progress->begin("looking at the files");
  if (std::error_code ignored; !std::filesystem::is_directory(source, ignored)) {
    add_entry(source, work, profiles);
  } else {
    for (const Path& entry : data_entries(source)) {
      if (entry.extension() == ".yaml" || entry.extension() == ".yml") continue;
      try {
        add_entry(entry, work, profiles);
      } catch (const Error& error) {
        if (error.kind() != Kind::kInvalid) throw;
        profiles.unused.push_back(finding_of(error));
      }
      if (profiles.tables.size() > kMaxRelations) break;
    }
  }
  if (profiles.tables.size() > kMaxRelations) {
    fail(
        Kind::kInvalid,
        "{} has more than {} tables, which no schema can hold. If they are parts of one table, put "
        "them in a folder of their own.",
        source.native(), kMaxRelations);
  }
  std::size_t sketches = 1;
  for (const TableProfile& profile : profiles.tables) sketches += key_columns(profile).size();
  // A sketch holds up to twice its capacity, and they share half of the memory.
  const std::size_t capacity =
      std::clamp<std::size_t>(work.memory / 4 / 8 / sketches, 256, 1 << 20);
  for (TableProfile& profile : profiles.tables) read_table(profile, capacity, work);
  return profiles;
}

}  // namespace millrace::importers

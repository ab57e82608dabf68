#include "importers/tables/sqlite_table.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <deque>

#include "base/arithmetic.h"
#include "base/text.h"

namespace millrace::importers {
namespace {

/// Runs `read` on the database, and turns SQLite's failures into refusals.
auto with_database(const Path& file, const auto& read) {
  constexpr int kPatienceWithLocksMs = 5000;
  try {
    // From the root, so that no name is taken for a URI.
    SQLite::Database database(full_path(file).native(), SQLite::OPEN_READONLY,
                              kPatienceWithLocksMs);
    database.exec("PRAGMA trusted_schema = OFF");
    return read(database);
  } catch (const SQLite::Exception& error) {
    fail(Kind::kInvalid, "cannot read {}: {}. Is it cut short, or locked by another program?",
         file.native(), error.what());
  }
}

std::string select_from(const std::string& columns, const std::string& table) {
  return fmt::format("SELECT {} FROM \"{}\"", columns,
                     boost::replace_all_copy(table, "\"", "\"\""));
}

Cell cell_of(const SQLite::Column& value, std::deque<std::string>& texts) {
  if (value.isInteger()) return value.getInt64();
  if (value.isFloat()) return value.getDouble();
  if (value.isText()) return std::string_view(texts.emplace_back(value.getString()));
  return {};
}

class SqliteTable final : public Table {
 public:
  SqliteTable(Path file, std::string table) : file_(std::move(file)), table_(std::move(table)) {
    name = file_.native() + ":" + table_;
    description = "a table of SQLite";
    with_database(file_, [&](SQLite::Database& database) {
      estimated_rows = database.execAndGet(select_from("count(*)", table_)).getInt64();
      SQLite::Statement query(database, select_from("*", table_));
      for (int column = 0; column < query.getColumnCount(); ++column)
        fields.push_back({query.getColumnName(column)});
      std::uint64_t bytes = 0;
      while (fields[0].sample.size() < kSampleRows && bytes < 4 * kMiB && query.executeStep()) {
        std::deque<std::string> texts;
        for (int column = 0; Field& field : fields) {
          const std::string text = to_text(cell_of(query.getColumn(column++), texts));
          bytes += field.sample.emplace_back(trimmed(text)).size();
        }
      }
    });
  }

  std::uint64_t scan(std::span<const std::size_t> wanted, Order order, const Work& work,
                     const Visit& visit) const override {
    work.progress->expect(estimated_rows);
    return with_database(file_, [&](SQLite::Database& database) {
      // Always all columns: for fewer, SQLite may walk an index, and give the rows in its order.
      SQLite::Statement query(database, select_from("*", table_));
      std::vector<Chunk> pieces(work.threads);
      std::uint64_t total = 0;
      const auto take = [&](int thread) {
        Rows& rows = pieces[thread].rows;
        rows.thread = thread;
        rows.first = rows.first_place = total;
        fill(query, wanted, pieces[thread]);
        total += rows.count;
        return rows.count > 0;
      };
      run_pipeline(work, take, [&](int thread, const InTurn& in_turn) {
        const Rows& rows = pieces[thread].rows;
        order == Order::kRows ? in_turn([&] { visit(rows); }) : visit(rows);
        work.progress->advance(rows.count);
      });
      return total;
    });
  }

 private:
  struct Chunk {
    Rows rows;
    std::deque<std::string> texts;
  };

  void fill(SQLite::Statement& query, std::span<const std::size_t> wanted, Chunk& piece) const {
    Rows& rows = piece.rows;
    piece.texts.clear();
    rows.file = name;
    rows.columns.assign(wanted.size(), {});
    rows.count = 0;
    for (std::uint64_t bytes = 0; bytes < kMiB && !query.isDone() && query.executeStep();) {
      for (std::size_t i = 0; i < wanted.size(); ++i) {
        const SQLite::Column value = query.getColumn(static_cast<int>(wanted[i]));
        if (value.isBlob()) {
          rows.refuse(rows.count, "{} holds a blob, which cannot be read. Pass --drop-columns {}.",
                      title(wanted[i]), flag_value(wanted[i]));
        }
        if (value.isText()) bytes += value.getBytes();
        rows.columns[i].add(cell_of(value, piece.texts));
      }
      bytes += (wanted.size() + 1) * sizeof(Cell);
      ++rows.count;
    }
  }

  Path file_;
  std::string table_;
};

void read_keys(const SQLite::Database& database, DeclaredTable& table) {
  SQLite::Statement columns(database, "SELECT name, pk, type FROM pragma_table_info(?)");
  columns.bind(1, table.name);
  while (columns.executeStep()) {
    const std::string name = columns.getColumn(0);
    if (columns.getColumn(1).getInt() > 0) table.primary_key.push_back(name);
    if (boost::icontains(columns.getColumn(2).getString(), "blob")) table.blobs.push_back(name);
  }
  SQLite::Statement keys(database,
                         R"(SELECT "from", "table", "to" FROM pragma_foreign_key_list(?)
                            GROUP BY id HAVING count(*) = 1)");
  keys.bind(1, table.name);
  while (keys.executeStep()) {
    table.foreign_keys.push_back({keys.getColumn(0).getString(), keys.getColumn(1).getString(),
                                  keys.getColumn(2).getString()});
  }
}

std::vector<DeclaredTable> tables_of(const SQLite::Database& database) {
  std::vector<DeclaredTable> tables;
  SQLite::Statement query(database,
                          R"(SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0
                             AND name NOT LIKE 'sqlite\_%' ESCAPE '\' ORDER BY name)");
  while (query.executeStep())
    read_keys(database, tables.emplace_back(query.getColumn(0).getString()));
  return tables;
}

}  // namespace

std::vector<DeclaredTable> list_tables(const Path& database) {
  return with_database(database, tables_of);
}

TablePtr open_sqlite_table(const Input& input) {
  constexpr std::size_t kMostListed = 20;
  const Path& file = input.files.front();
  const std::vector tables = list_tables(file);
  std::vector<std::string> names;
  for (const DeclaredTable& table : tables) {
    if (input.key.empty() ? tables.size() == 1 : boost::iequals(table.name, input.key))
      return std::make_shared<SqliteTable>(file, table.name);
    if (names.size() < kMostListed) names.push_back(excerpt(table.name));
  }
  if (names.empty()) fail(Kind::kInvalid, "{} is a database with no table.", file.native());
  fail(Kind::kInvalid, "{0} is a database with the tables {1}{2}. Name one, as in {0}:TABLE.",
       file.native(), fmt::join(names, ", "),
       input.key.empty() ? "" : ", and none named " + excerpt(input.key));
}

}  // namespace millrace::importers

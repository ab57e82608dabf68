#include "services/coordinator/job_store.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <SQLiteCpp/VariadicBind.h>
#include <fmt/ranges.h>
#include <sqlite3.h>

#include <array>
#include <mutex>

#include "base/error.h"

namespace millrace {
namespace {

constexpr int kApplicationId = 0x4D4C5243;  // "MLRC"

/// Entry n takes the schema from version n to n + 1. A released entry never changes.
/// The blobs are the API's messages, whose fields keep their numbers.
constexpr std::array kMigrations{R"(
  CREATE TABLE jobs (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    request_id TEXT UNIQUE,
    state INTEGER NOT NULL,
    fits_node TEXT NOT NULL,
    sent_spec BLOB NOT NULL,
    confined_spec BLOB NOT NULL,
    job BLOB NOT NULL
  ) STRICT;
  CREATE INDEX jobs_by_state ON jobs (state, number);
  CREATE TABLE events (
    job INTEGER NOT NULL REFERENCES jobs ON DELETE CASCADE,
    sequence INTEGER NOT NULL,
    event BLOB NOT NULL,
    PRIMARY KEY (job, sequence)
  ) STRICT, WITHOUT ROWID;
)"};

void bind_message(SQLite::Statement& statement, int index,
                  const google::protobuf::Message& message) {
  const std::string bytes = message.SerializeAsString();
  statement.bind(index, bytes.data(), static_cast<int>(bytes.size()));
}

template <class Message>
Message message_in(const SQLite::Column& column) {
  Message message;
  if (!message.ParseFromString(column.getString()))
    throw SQLite::Exception("a job's record is damaged", SQLITE_CORRUPT);
  return message;
}

void migrate(SQLite::Database& db, const Path& file) {
  const int version = db.execAndGet("PRAGMA user_version").getInt();
  const bool empty = db.execAndGet("SELECT count(*) FROM sqlite_schema").getInt() == 0;
  if (!empty && db.execAndGet("PRAGMA application_id").getInt() != kApplicationId)
    fail(Kind::kInvalid, "{} is another program's database. Choose another --state.",
         file.native());
  if (version < 0 || version > std::ssize(kMigrations)) {
    fail(Kind::kInvalid,
         "{} has schema version {}, and this release reads up to {}. Upgrade Millrace, or choose "
         "another --state.",
         file.native(), version, kMigrations.size());
  }
  db.exec("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
  for (std::size_t step = version; step < kMigrations.size(); ++step) {
    SQLite::Transaction transaction(db);
    db.exec(kMigrations.at(step));
    db.exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId,
                        step + 1));
    transaction.commit();
  }
}

}  // namespace

class JobStore::Connection {
 public:
  explicit Connection(Path file) : file_(std::move(file)) {}

  /// Runs `work` alone on the connection, and turns SQLite's errors into Millrace's.
  template <class Work>
  auto use(Work work) {
    constexpr int kBusyPatienceMs = 5000;  // For somebody's backup.
    const std::scoped_lock lock(mutex_);
    try {
      if (!db_) {
        db_ = std::make_unique<SQLite::Database>(file_.empty() ? ":memory:" : file_.c_str(),
                                                 SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                                                 kBusyPatienceMs);
        // In KiB. The kernel caches the file too, and more here would only grow with the jobs.
        db_->exec("PRAGMA cache_size = -256");
      }
      return work(*db_);
    } catch (const SQLite::Exception& error) {
      const int code = error.getErrorCode();
      if (code == SQLITE_NOTADB || code == SQLITE_CORRUPT) {
        fail(Kind::kFailed,
             "the job database {} is damaged: {}. Restore it from a backup, or choose another "
             "--state.",
             file_.native(), error.what());
      }
      fail(code == SQLITE_FULL ? Kind::kNoRoom : Kind::kFailed,
           "cannot use the job database {}: {}. Is its disk full, or its folder not writable?",
           file_.native(), error.what());
    }
  }

  /// What `read` makes of each row that the query gives.
  template <class Read, class... Values>
  auto select(const char* sql, Read read, const Values&... values) {
    return use([&](SQLite::Database& db) {
      SQLite::Statement query(db, sql);
      SQLite::bind(query, values...);
      std::vector<decltype(read(query))> rows;
      while (query.executeStep()) rows.push_back(read(query));
      return rows;
    });
  }

  template <class Key>
  std::optional<Row> job_where(const std::string& column, const Key& key) {
    const auto read = [](SQLite::Statement& row) {
      return Row{row.getColumn(0).getInt64(), message_in<v1::Job>(row.getColumn(1))};
    };
    std::vector<Row> rows =
        select(("SELECT number, job FROM jobs WHERE " + column + " = ?").c_str(), read, key);
    return rows.empty() ? std::nullopt : std::optional(std::move(rows[0]));
  }

 private:
  Path file_;
  std::mutex mutex_;
  std::unique_ptr<SQLite::Database> db_;
};

JobStore::JobStore(const Path& file)
    : writer_(std::make_shared<Connection>(file)),
      reader_(file.empty() ? writer_ : std::make_shared<Connection>(file)) {
  writer_->use([&](SQLite::Database& db) { migrate(db, file); });
}

JobStore::~JobStore() = default;

JobNumber JobStore::insert(const v1::Job& job, const Submission& submission) {
  return writer_->use([&](SQLite::Database& db) {
    db.exec("PRAGMA synchronous = FULL");
    SQLite::Statement insert(
        db,
        "INSERT INTO jobs (id, request_id, state, fits_node, sent_spec, confined_spec, job) "
        "VALUES (?, nullif(?, ''), ?, ?, ?, ?, ?)");
    SQLite::bind(insert, job.id(), job.request_id(), static_cast<int>(job.state()),
                 submission.fits_node);
    bind_message(insert, 5, submission.sent);
    bind_message(insert, 6, submission.spec);
    bind_message(insert, 7, job);
    insert.exec();
    return db.getLastInsertRowid();
  });
}

void JobStore::append(const Row& row, const v1::JobEvent& event, bool sync) {
  writer_->use([&](SQLite::Database& db) {
    db.exec(sync ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = NORMAL");
    SQLite::Transaction transaction(db);
    SQLite::Statement insert(db, "INSERT INTO events VALUES (?, ?, ?)");
    SQLite::bind(insert, row.number, static_cast<std::int64_t>(event.sequence()));
    bind_message(insert, 3, event);
    insert.exec();
    SQLite::Statement update(db, "UPDATE jobs SET state = ?2, job = ?3 WHERE number = ?1");
    SQLite::bind(update, row.number, static_cast<int>(row.job.state()));
    bind_message(update, 3, row.job);
    update.exec();
    transaction.commit();
  });
}

void JobStore::erase(JobNumber number) {
  writer_->use([&](SQLite::Database& db) {
    db.exec("PRAGMA synchronous = FULL");
    SQLite::Statement erase(db, "DELETE FROM jobs WHERE number = ?");
    erase.bind(1, number);
    erase.exec();
  });
}

std::optional<JobStore::Row> JobStore::find(JobNumber number) const {
  return reader_->job_where("number", number);
}

std::optional<JobStore::Row> JobStore::find_id(const std::string& id) const {
  return reader_->job_where("id", id);
}

std::optional<JobStore::Row> JobStore::find_request(const std::string& request_id) const {
  return reader_->job_where("request_id", request_id);
}

std::optional<Submission> JobStore::submission(JobNumber number) const {
  const auto read = [](SQLite::Statement& row) {
    return Submission{message_in<v1::JobSpec>(row.getColumn(0)),
                      message_in<v1::JobSpec>(row.getColumn(1)), row.getColumn(2).getString()};
  };
  auto rows = reader_->select(
      "SELECT sent_spec, confined_spec, fits_node FROM jobs WHERE number = ?", read, number);
  return rows.empty() ? std::nullopt : std::optional(std::move(rows[0]));
}

std::vector<JobNumber> JobStore::numbers(const std::set<v1::JobState>& states, JobNumber end,
                                         int limit) const {
  // With the index, SQLite leaves each state's jobs once they are past the limit.
  const std::string query = fmt::format(
      "SELECT number FROM jobs INDEXED BY jobs_by_state WHERE state IN ({}) AND number < ? "
      "ORDER BY number DESC LIMIT ?",
      fmt::join(std::vector<int>(states.begin(), states.end()), ","));
  return reader_->select(
      query.c_str(), [](SQLite::Statement& row) { return row.getColumn(0).getInt64(); }, end,
      limit);
}

std::vector<v1::JobEvent> JobStore::events(JobNumber number, std::uint64_t sequence,
                                           int limit) const {
  return reader_->select(
      "SELECT event FROM events WHERE job = ? AND sequence > ? ORDER BY sequence LIMIT ?",
      [](SQLite::Statement& row) { return message_in<v1::JobEvent>(row.getColumn(0)); }, number,
      static_cast<std::int64_t>(sequence), limit);
}

std::map<v1::JobState, std::uint64_t> JobStore::counts() const {
  const auto rows = reader_->select(
      "SELECT state, count(*) FROM jobs GROUP BY state", [](SQLite::Statement& row) {
        return std::pair<v1::JobState, std::uint64_t>(
            static_cast<v1::JobState>(row.getColumn(0).getInt()), row.getColumn(1).getInt64());
      });
  return {rows.begin(), rows.end()};
}

}  // namespace millrace

#include "services/state/backup.h"

#include <SQLiteCpp/SQLiteCpp.h>
#include <sys/stat.h>

#include <set>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/staged_folder.h"
#include "services/rpc/file_chunks.h"
#include "services/state/layout.h"

namespace millrace {
namespace {

namespace fs = std::filesystem;

constexpr int kPatienceWithLocksMs = 10'000;

std::set<std::string> job_ids(const SQLite::Database& db) {
  std::set<std::string> ids;
  for (SQLite::Statement query(db, "SELECT id FROM jobs"); query.executeStep();)
    ids.insert(query.getColumn(0).getString());
  return ids;
}

/// The finished files of a job that may be running, or deleted meanwhile.
std::vector<Path> files_in(const Path& folder) {
  std::vector<Path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (is_file_name(entry->path().filename())) files.push_back(entry->path());
  }
  if (error && entry_exists(folder))
    fail(Kind::kInvalid, "cannot list {}: {}", folder.native(), error.message());
  return files;
}

/// Returns false if it has gone.
bool copy_whole(const Path& from, const Path& to, const std::stop_token& stop) {
  std::optional<InputFile> file;
  try {
    file.emplace(from);
  } catch (const Error&) {
    if (entry_exists(from)) throw;
    return false;
  }
  write_atomically(to, [&](const OutputFile& copy) {
    std::vector<std::byte> piece(std::min(file->size(), 4 * kMiB));
    for (std::uint64_t at = 0; at < file->size(); at += piece.size()) {
      check_stop(stop);
      const std::span some = std::span(piece).first(std::min(piece.size(), file->size() - at));
      file->read(at, some);
      copy.write(at, some);
    }
  });
  return true;
}

/// A checkpoint goes only once a newer one is there, so the folder is listed again if one has.
void copy_job(const Path& from, const Path& to, const std::stop_token& stop) {
  constexpr int kMostPasses = 10;
  bool whole = false;
  for (int pass = 0; !whole && pass < kMostPasses; ++pass) {
    whole = true;
    std::vector<Path> files = files_in(from);
    std::ranges::sort(files, std::greater());  // The newest checkpoint comes before the others.
    for (const Path& file : files) {
      create_folder(to);
      if (!entry_exists(to / file.filename()))
        whole &= copy_whole(file, to / file.filename(), stop);
    }
  }
}

std::uint64_t bytes_under(const Path& state, const std::set<std::string>& ids) {
  std::uint64_t bytes = fs::file_size(state / kJobDatabase);
  for (const std::string& id : ids) {
    for (const Path& file : files_in(state / kJobFolders / id)) {
      std::error_code gone;
      if (const std::uintmax_t size = fs::file_size(file, gone); !gone) bytes += size;
    }
  }
  return bytes;
}

Backup copy_state(const Path& state, const Path& out, const std::stop_token& stop) {
  SQLite::Database live(state / kJobDatabase, SQLite::OPEN_READONLY, kPatienceWithLocksMs);
  const StagedFolder staged(out, bytes_under(state, job_ids(live)));
  // Unlike a copy of the file, this has what is still in the write-ahead log.
  live.backup((staged.path() / kJobDatabase).c_str(), SQLite::Database::Save);
  std::set<std::string> ids;
  {
    SQLite::Database copy(staged.path() / kJobDatabase, SQLite::OPEN_READWRITE);
    copy.exec("PRAGMA journal_mode = DELETE; PRAGMA foreign_keys = ON");
    ids = job_ids(copy);
    for (const std::string& id : ids)
      copy_job(state / kJobFolders / id, staged.path() / kJobFolders / id, stop);
    // A job that has been deleted since may have lost its files first.
    const std::set<std::string> left = job_ids(live);
    std::erase_if(ids, [&](const std::string& id) {
      if (left.contains(id)) return false;
      SQLite::Statement erase(copy, "DELETE FROM jobs WHERE id = ?");
      erase.bind(1, id);
      erase.exec();
      fs::remove_all(staged.path() / kJobFolders / id);
      return true;
    });
  }
  const Backup done{ids.size(), bytes_under(staged.path(), ids)};
  staged.commit(kJobDatabase);
  return done;
}

}  // namespace

Backup back_up(const Path& state, const Path& out, const std::stop_token& stop) {
  if (!entry_exists(state / kJobDatabase)) {
    fail(Kind::kInvalid,
         "{} has no {}, so it is no coordinator's state folder. Give that as --state.",
         state.native(), kJobDatabase);
  }
  umask(S_IRWXG | S_IRWXO);
  try {
    return copy_state(state, out, stop);
  } catch (const SQLite::Exception& error) {
    fail(Kind::kFailed, "cannot copy {} to {}: {}.", (state / kJobDatabase).native(), out.native(),
         error.what());
  }
}

}  // namespace millrace

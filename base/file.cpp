#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"
#include "base/text.h"

namespace millrace {
namespace {

UniqueFd open_within(const Path& path, const Path& root) {
  // O_NONBLOCK keeps a named pipe from blocking the open, and means nothing for a regular file.
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  if (root.empty()) return UniqueFd(open(path.c_str(), kFlags));
  // O_PATH finds the file without opening it, which for a device would already have an effect.
  const UniqueFd found(open(path.c_str(), O_PATH | O_CLOEXEC));
  if (found.get() < 0) return {};
  const Path alias = fmt::format("/proc/self/fd/{}", found.get());
  if (!is_within(std::filesystem::read_symlink(alias), root)) {
    fail(Kind::kDenied,
         "{} is a link that leads out of the data root, {}. Put the file itself under the root.",
         path.native(), root.native());
  }
  return UniqueFd(open(alias.c_str(), kFlags));
}

}  // namespace

UniqueFd::~UniqueFd() {
  if (fd_ >= 0) close(fd_);
}

InputFile::InputFile(Path path, const Path& root)
    : path_(std::move(path)), fd_(open_within(path_, root)) {
  struct stat status{};
  if (fd_.get() < 0 || fstat(fd_.get(), &status) != 0) {
    fail_errno(Kind::kInvalid, "open", path_.native());
  }
  if (!S_ISREG(status.st_mode)) {
    fail(Kind::kInvalid, "{} is {}, where a regular file is needed.", path_.native(),
         S_ISDIR(status.st_mode) ? "a folder" : "a pipe or device");
  }
  size_ = status.st_size;
  opened_ = write_stamp(fd_.get());
}

InputFile::InputFile(Path path, int fd) : InputFile(fmt::format("/proc/self/fd/{}", fd)) {
  path_ = std::move(path);
}

std::string InputFile::stamp() const {
  struct stat status{};
  if (fstat(fd_.get(), &status) != 0) fail_errno(Kind::kInvalid, "read", path_.native());
  // Unlike the time of modification, that of the last change cannot be set back.
  return fmt::format("{}:{}:{}:{}.{}", status.st_dev, status.st_ino, status.st_size,
                     status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

std::string InputFile::read_text(std::uint64_t limit) const {
  if (size_ > limit) {
    fail(Kind::kInvalid, "{} is {} long, and the limit is {}. Is it the right file?",
         path_.native(), human_bytes(size_), human_bytes(limit));
  }
  std::string text(size_, '\0');
  read(0, std::span(text));
  return text;
}

void InputFile::read_bytes(std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t got = pread(fd_.get(), out.data(), out.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_errno(Kind::kInvalid, "read", path_.native());
    if (got == 0) {
      fail(Kind::kInvalid, "{} shrank while it was being read. Is something still writing it?",
           path_.native());
    }
    offset += got;
    out = out.subspan(got);
  }
}

OutputFile::OutputFile(Path path)
    : path_(std::move(path)),
      fd_(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0666)) {
  if (fd_.get() < 0) fail_errno(Kind::kFailed, "create", path_.native());
}

void OutputFile::write_bytes(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) fail_errno(Kind::kFailed, "write", path_.native());
    offset += put;
    bytes = bytes.subspan(put);
  }
}

void OutputFile::start_sync() const {
  sync_file_range(fd_.get(), 0, 0, SYNC_FILE_RANGE_WRITE);  // `sync` reports any failure.
}

void OutputFile::sync() const {
  if (fsync(fd_.get()) != 0) fail_errno(Kind::kFailed, "write", path_.native());
}

UniqueFd create_scratch_file(std::uint64_t bytes, Path folder, std::string_view purpose) {
  folder = std::filesystem::absolute(folder);
  while (!entry_exists(folder)) folder = folder.parent_path();
  std::string name = folder / ".millrace-scratch-XXXXXX";
  UniqueFd fd(mkostemp(name.data(), O_CLOEXEC));
  if (fd.get() < 0) fail_errno(Kind::kInvalid, "make a scratch file in", folder.native());
  unlink(name.c_str());
  // A full disk must show now, and not as a fault in a mapping.
  errno = posix_fallocate(fd.get(), 0, static_cast<off_t>(bytes));
  if (errno != 0)
    fail_errno(Kind::kNoRoom, fmt::format("take {} for {}, in", human_bytes(bytes), purpose),
               folder.native());
  return fd;
}

Path full_path(const Path& path) {
  std::error_code error;
  Path full = std::filesystem::absolute(path, error);
  if (!error) full = std::filesystem::weakly_canonical(full, error);
  if (error) fail(Kind::kInvalid, "cannot follow the path {}: {}", path.native(), error.message());
  return full.has_filename() ? full : full.parent_path();
}

bool is_within(const Path& path, const Path& root) {
  return std::ranges::mismatch(root, path).in1 == root.end();
}

std::optional<UniqueFd> try_lock_folder(const Path& folder) {
  UniqueFd lock(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (lock.get() < 0) fail_errno(Kind::kInvalid, "open", folder.native());
  // Other errors come from file systems that have no locks.
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return std::nullopt;
  return lock;
}

void check_writable(const Path& folder) {
  if (access((folder / ".").c_str(), W_OK | X_OK) != 0)
    fail_errno(Kind::kInvalid, "use --out, since nothing can be written in", folder.native());
}

Path current_path(int fd) {
  return std::filesystem::read_symlink(lasting_path(fd));
}

Path lasting_path(int fd) {
  return std::filesystem::canonical("/proc/self") / "fd" / std::to_string(fd);
}

std::string write_stamp(int fd) {
  struct stat status{};
  if (fstat(fd, &status) != 0) fail_errno(Kind::kFailed, "read", fmt::format("descriptor {}", fd));
  return fmt::format("{}:{}.{}", status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

void check_unchanged(int fd, const std::string& stamp) {
  if (write_stamp(fd) != stamp) refuse_changed(fd);
}

void refuse_changed(int fd) {
  fail(
      Kind::kFailed,
      "{} was changed while it was in use, so no result from it can be trusted.\nNever change a "
      "dataset in place: write a new folder, or replace its files with new ones. Then start again.",
      current_path(fd).native());
}

void raise_file_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  constexpr rlim_t kEnough = 65'536;  // A child's descriptors may be closed one by one.
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kEnough));
  setrlimit(RLIMIT_NOFILE, &limit);  // If it fails, opening a file reports the limit.
}

std::uint64_t free_space(const Path& path) {
  std::error_code error;
  const std::uint64_t bytes = std::filesystem::space(path, error).available;
  return error ? 0 : bytes;
}

bool entry_exists(const Path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 || (errno != ENOENT && errno != ENOTDIR);
}

void rename_durably(const Path& from, const Path& to) {
  if (rename(from.c_str(), to.c_str()) != 0) fail_errno(Kind::kFailed, "create", to.native());
  const Path folder = std::filesystem::absolute(to).parent_path();
  const UniqueFd fd(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  // EINVAL comes from file systems that cannot sync a folder.
  if (fd.get() < 0 || (fsync(fd.get()) != 0 && errno != EINVAL)) {
    fail_errno(Kind::kFailed, "sync", folder.native());
  }
}

namespace {

/// Holds the temporary file of `path` against other writers. One that was killed holds it no more,
/// so what it left is used again.
UniqueFd claim(const Path& temporary, const Path& path) {
  UniqueFd lock(open(temporary.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666));
  if (lock.get() < 0) fail_errno(Kind::kFailed, "create", temporary.native());
  // Other errors come from file systems that have no locks.
  const bool held = flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  // Its last holder may have renamed it since it was opened.
  struct stat opened{};
  struct stat named{};
  if (held || fstat(lock.get(), &opened) != 0 || lstat(temporary.c_str(), &named) != 0 ||
      opened.st_ino != named.st_ino) {
    fail(Kind::kInvalid, "another process is writing {}. Wait for it, or choose another name.",
         path.native());
  }
  return lock;
}

}  // namespace

void write_atomically(const Path& path, std::string_view content) {
  write_atomically(path, [&](const OutputFile& file) { file.write(0, std::span(content)); });
}

void write_atomically(const Path& path, const std::function<void(const OutputFile&)>& fill) {
  const Path temporary = path.native() + ".millrace.partial";
  const UniqueFd lock = claim(temporary, path);
  try {
    const OutputFile file(temporary);
    fill(file);
    file.sync();
    rename_durably(temporary, path);
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
}

std::string read_system_file(const Path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void create_folder(const Path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail(kind_of(error, Kind::kInvalid), "cannot create the folder {}: {}", folder.native(),
         error.message());
  }
}

}  // namespace millrace

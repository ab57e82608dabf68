#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace millrace {

using Path = std::filesystem::path;

/// Owns a file descriptor.
class UniqueFd {
 public:
  UniqueFd() = default;
  explicit UniqueFd(int fd) : fd_(fd) {}
  UniqueFd(UniqueFd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  UniqueFd& operator=(UniqueFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~UniqueFd();

  int get() const { return fd_; }

 private:
  int fd_ = -1;
};

/// Changes when the file is written to, and not when it is moved or removed.
std::string write_stamp(int fd);

/// Says that the file has changed while it was in use.
[[noreturn]] void refuse_changed(int fd);

/// Refuses a file that no longer has the `stamp` which it had when the work began.
void check_unchanged(int fd, const std::string& stamp);

/// A regular file, open for reading from any number of threads. Its errors are Kind::kInvalid.
class InputFile {
 public:
  /// With a `root`, which is a full path, throws Error{Kind::kDenied} for a file outside it. That
  /// is judged by the file that was reached, so a link that changes meanwhile gains nothing.
  explicit InputFile(Path path, const Path& root = {});

  /// The file that `fd` is open on, whatever has become of its `path` since.
  InputFile(Path path, int fd);

  const Path& path() const { return path_; }
  std::uint64_t size() const { return size_; }
  int fd() const { return fd_.get(); }

  /// Differs for another file, and for this one once it has been written to.
  std::string stamp() const;

  /// Refuses a file that has been written to since it was opened.
  void check_unchanged() const { millrace::check_unchanged(fd_.get(), opened_); }
  const std::string& write_stamp_when_opened() const { return opened_; }

  /// Fills `out` from the file taken as an array of T, starting at element `first`.
  template <class T>
  void read(std::uint64_t first, std::span<T> out) const {
    read_bytes(first * sizeof(T), std::as_writable_bytes(out));
  }

  /// The whole file. Refuses one longer than `limit` bytes.
  std::string read_text(std::uint64_t limit) const;

 private:
  void read_bytes(std::uint64_t offset, std::span<std::byte> out) const;

  Path path_;
  UniqueFd fd_;
  std::uint64_t size_ = 0;
  std::string opened_;
};

/// A new, empty file, open for writing from any number of threads.
class OutputFile {
 public:
  explicit OutputFile(Path path);

  /// Writes `values` to the file taken as an array of T, starting at element `first`.
  template <class T>
  void write(std::uint64_t first, std::span<T> values) const {
    write_bytes(first * sizeof(T), std::as_bytes(values));
  }

  /// Starts sending what has been written to the disk, so that `sync` has less to wait for.
  void start_sync() const;

  void sync() const;

 private:
  void write_bytes(std::uint64_t offset, std::span<const std::byte> bytes) const;

  Path path_;
  UniqueFd fd_;
};

/// A nameless file of `bytes`, all reserved now, in `folder` or the nearest folder above it that
/// exists. `purpose` is for the message if there is no room.
UniqueFd create_scratch_file(std::uint64_t bytes, Path folder, std::string_view purpose);

/// `path` from the root, without links or a final slash. It need not exist.
Path full_path(const Path& path);

/// Whether `path` is `root` or below it. Both are full paths.
bool is_within(const Path& path, const Path& root);

/// Holds a folder against other processes until the descriptor is closed. Nothing if one has it.
std::optional<UniqueFd> try_lock_folder(const Path& folder);

/// Where the file or folder that `fd` is open on is now, though it may have been moved.
Path current_path(int fd);

/// A path that leads to it for as long as `fd` is open, from any process of this user.
Path lasting_path(int fd);

/// Lets this process, and those that it starts, open 65,536 files if the hard limit allows.
void raise_file_limit();

/// The bytes that are free on the disk of `path`, or 0 if that cannot be told.
std::uint64_t free_space(const Path& path);

/// Whether the folder has this entry. A broken link counts, so that opening it reports the fault.
bool entry_exists(const Path& path);

/// Refuses a --out that leads into a folder where nothing can be written.
void check_writable(const Path& folder);

/// Renames `from` to `to`, and syncs their folder so that the new name survives a power cut.
void rename_durably(const Path& from, const Path& to);

/// Gives `path` the new content whole, or leaves it as it was. Of two writers at once, the later is
/// refused.
void write_atomically(const Path& path, std::string_view content);
void write_atomically(const Path& path, const std::function<void(const OutputFile&)>& fill);

/// The text of a file under /proc or /sys; empty if there is none.
std::string read_system_file(const Path& path);

/// Creates `folder` and its parents. Throws Error{Kind::kInvalid} if it cannot.
void create_folder(const Path& folder);

}  // namespace millrace

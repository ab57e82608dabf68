#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/file.h"

namespace millrace::importers {

/// Bytes, read once from start to end. Damage throws Error{Kind::kInvalid}.
class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream() = default;

  /// Fills `out`, or as much of it as there are bytes left, and returns that number.
  virtual std::size_t read(std::span<char> out) = 0;

  /// How many of the bytes on disk have been read.
  virtual std::uint64_t consumed() const = 0;

  /// Passes over this many bytes, or all that are left.
  virtual void skip(std::uint64_t bytes);

  /// The next `most` bytes, or all that are left.
  std::string read_text(std::size_t most);
};

/// The file's bytes as they are.
std::unique_ptr<Stream> open_plain(const Path& file);

/// The file's bytes, unpacked if they are gzip, bzip2 or Zstandard.
std::unique_ptr<Stream> open_unpacked(const Path& file);

bool is_packed(const Path& file);

/// The bytes on disk for each byte that the file unpacks to, judged by its start.
double packing_ratio(const Path& file);

/// A file in a ZIP archive.
struct Member {
  std::string name;
  std::uint64_t bytes = 0;  ///< Once unpacked.
};

std::vector<Member> list_members(const Path& archive);

/// The member's checksum is verified when its last byte is read.
std::unique_ptr<Stream> open_member(const Path& archive, const Member& member);

}  // namespace millrace::importers

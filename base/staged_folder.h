#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "base/file.h"

namespace millrace {

/// A folder that appears whole or not at all. It is filled under a temporary name,
/// which the destructor removes unless `commit` has renamed it.
class StagedFolder {
 public:
  /// Says, by its name, whether a file in the destination belongs to what is being replaced.
  using Replaces = std::function<bool(const std::string&)>;

  /// Refuses a destination whose disk has less than `bytes` free and, without `replaces`, one that
  /// holds anything.
  StagedFolder(const Path& destination, std::uint64_t bytes, Replaces replaces = {});
  StagedFolder(const StagedFolder&) = delete;
  StagedFolder& operator=(const StagedFolder&) = delete;
  ~StagedFolder();

  const Path& path() const { return staging_; }

  /// The files inside must have been synced. Into a folder that already existed they move one by
  /// one, with the file `last`, whose presence marks the whole, at the end. The files that they
  /// replace are removed just before, and `last` first among those.
  void commit(const Path& last) const;

 private:
  Path destination_;
  Path staging_;
  Replaces replaces_;
};

}  // namespace millrace

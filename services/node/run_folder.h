#pragma once

#include <cstdint>

#include "base/file.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// A job's output folder, held against other jobs for as long as this object lives.
/// The node writes the history and the result; the model is trainer 0's to write.
class RunFolder {
 public:
  /// Refuses a folder that cannot be written, or that has a model and is not to be overwritten.
  static void check(const Path& folder, bool overwrite);

  /// Creates the folder, and clears an earlier run's files from it.
  RunFolder(const Path& folder, bool overwrite);

  void add_epoch(const v1::Epoch& epoch);
  void write_result(const v1::Job& job) const;

 private:
  Path folder_;
  UniqueFd lock_;
  OutputFile history_;
  std::uint64_t history_bytes_ = 0;
};

}  // namespace millrace

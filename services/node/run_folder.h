#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "millrace/v1/job.pb.h"

namespace millrace {

/// A job's output folder, held against other jobs for as long as this object lives.
/// The node agent writes the history and the result; the model and the checkpoints are trainer 0's.
class RunFolder {
 public:
  /// Creates the folder. An earlier run's model, history and result stay as they are until
  /// `replace_earlier_run`, so a job that fails before it has a model destroys nothing.
  /// Its checkpoints go at once, unless the job is to `resume`: a restart must not find them.
  RunFolder(const Path& folder, bool overwrite, bool resume);

  /// Leads to this folder wherever it is moved, so that no write lands in another run's.
  const Path& path() const { return folder_; }

  /// Where the user finds it.
  Path location() const { return current_path(lock_.get()); }

  bool was_removed() const;

  /// Makes these the history's only epochs, when the workers start or start again.
  void rewind(const std::vector<v1::Epoch>& epochs);

  /// Call it once this job's model has been saved.
  void replace_earlier_run();

  void add_epoch(const v1::Epoch& epoch);
  void write_result(const v1::Job& job) const;
  /// `diagnostics` is JSON, or empty.
  void write_report(const v1::Job& job, const std::string& diagnostics) const;

 private:
  void write_history();

  UniqueFd lock_;
  Path folder_;
  std::optional<OutputFile> history_;  ///< Absent while the files are still an earlier run's.
  std::uint64_t history_bytes_ = 0;
  std::string unwritten_history_;
  std::vector<std::string> epochs_;  ///< As JSON.
};

}  // namespace millrace

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/file.h"
#include "millrace/v1/job_service.pb.h"

namespace millrace {

/// The jobs' files, in a folder for each. An `id` must be a stored job's; a `name` is checked here.
class Artifacts {
 public:
  /// With an empty `root`, no job has any.
  explicit Artifacts(Path root) : root_(std::move(root)) {}

  Path folder_of(const std::string& id) const { return root_ / id; }

  std::uint64_t free_bytes() const { return free_space(root_.parent_path()); }

  std::vector<v1::Artifact> list(const std::string& id) const;
  /// As `list_checkpoints`.
  std::vector<std::uint64_t> checkpoints(const std::string& id) const;
  InputFile open(const std::string& id, const std::string& name) const;

  /// The file gets what `fill` writes, or stays as it was if that throws. Several calls may be at
  /// the same one.
  void store(const std::string& id, const std::string& name,
             const std::function<void(const OutputFile&)>& fill) const;

  /// Removes what calls of `store` have left that a kill cut short.
  void remove_partial(const std::string& id) const;

  /// Replaces the job's result, if it has one and there is room.
  void amend_result(const std::string& id, const std::string& json) const;

  /// For a job that is to run again.
  void remove_result(const std::string& id) const;
  void remove_all(const std::string& id) const;

 private:
  Path root_;
};

}  // namespace millrace

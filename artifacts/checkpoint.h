#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "artifacts/reports.h"
#include "base/file.h"
#include "engine/dataset/fingerprint.h"
#include "engine/nn/safetensors.h"
#include "job/config.h"
#include "shm/segment.h"

namespace millrace {

/// Values by the names of their flags.
using Settings = std::map<std::string, std::string>;

/// With the learner's arrays, all that a job needs to go on as if it had never stopped. Every
/// random number follows from the seed and the step, so no generator has a state to keep.
struct Checkpoint {
  /// If these end an epoch, that epoch is validated again.
  std::uint64_t steps = 0;
  Totals epoch_so_far;
  std::optional<SavedModel> kept;
  std::vector<EpochReport> history;  ///< Of the epochs before the one that `steps` ends in.
  Settings model;                    ///< What decides the weights.
  Settings rounding;                 ///< What changes only their rounding.
  Fingerprint dataset;
  int revision = kRevision;
  std::string choices;  ///< As in JobConfig.
};

/// Writes the file whole or not at all. docs/recovery.md has the format.
void write_checkpoint(const Path& path, const Checkpoint& checkpoint, const LearnerArrays& arrays);

/// A checkpoint, read and verified.
class CheckpointFile {
 public:
  /// Throws Error{Kind::kNotNow} if it is a later release's, and another kind if it is damaged or
  /// cannot be read.
  explicit CheckpointFile(Path path);

  const Path& path() const { return path_; }
  const Checkpoint& state() const { return state_; }
  LearnerArrays arrays() const;

 private:
  Path path_;
  Checkpoint state_;
  Mapping memory_;  ///< With embeddings, a copy could take much of the memory.
  std::string_view bytes_;
  std::size_t first_array_ = 0;
  std::vector<std::pair<std::string, std::uint64_t>>
      sizes_;  ///< Of the arrays, in the file's order.
};

}  // namespace millrace

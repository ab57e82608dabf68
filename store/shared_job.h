#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "engine/dataset/dataset.h"
#include "engine/dataset/fingerprint.h"
#include "job/config.h"
#include "plan/memory_plan.h"
#include "shm/segment.h"
#include "store/job_inputs.h"
#include "store/shared_array.h"

namespace millrace {

/// The pieces of memory that a job's processes share.
enum Piece : std::uint8_t {
  kOffsets,
  kNeighbors,
  kSeeds,  ///< The splits' nodes, one split after another. For links, the held-out Links.
  kFeatureTable,
  kLabelTable,
  kBatchQueue,
  kRanks,
  kFeatureCache,
  kWeightSums,
  kNorms,
  kTargets,
  /// For downsampling: how many training nodes are not of the commonest class, those, and the rest.
  kByClass,
  kFacts,  ///< JobFacts, as text.
  kInitialModel,
  kNodeKeys,  ///< For links, as is the next.
  kSides,
};
constexpr std::array<std::string_view, 16> kPieceNames{
    "offsets", "neighbors", "splits",  "features", "labels", "queue",         "ranks",     "cache",
    "weights", "norms",     "targets", "by_class", "facts",  "initial_model", "node_keys", "sides"};

/// All that a worker needs, besides the JobConfig, to find its data in inherited descriptors.
struct SharedJob {
  /// The splits count an epoch's examples, and the feature type is that of the bytes shared.
  DatasetShape shape;
  std::array<int, kPieceNames.size()> descriptors{};
  Fingerprint fingerprint;
  Path checkpoint;  ///< The one that the queue starts from. Empty for the job's first step.

  /// By piece, the `write_stamp` of each that is a user's file and no copy of one.
  std::map<int, std::string> stamps;

  /// Refuses to go on once one of those has been written to.
  void check_unchanged() const;

  /// The same, and reads samples of them, since a write through a mapping may leave a file's time.
  void check_contents() const;

  bool in_memory(Piece piece) const { return is_segment(descriptors.at(piece)); }

  /// Not every GPU can pin memory that is mapped read-only.
  Mapping map(Piece piece, bool to_pin = false) const {
    return {descriptors.at(piece), to_pin || piece == kBatchQueue ? Access::kWrite : Access::kRead};
  }
};

/// The pieces that are the dataset's, and so the same for every job that holds them in one way.
using DatasetArrays = std::map<Piece, std::shared_ptr<SharedArray>>;

/// Those pieces, each with the way that `plan` holds it: "mapped", "f16" and so on.
std::map<Piece, std::string> dataset_pieces(const JobConfig& config, const JobInputs& inputs,
                                            const MemoryPlan& plan);

/// A host's one copy of a job's data, and the job's empty queue.
struct LoadedJob {
  SharedJob shared;
  DatasetArrays arrays;
  std::array<UniqueFd, kPieceNames.size()> owned;
  std::array<std::uint64_t, kPieceNames.size()> segment_bytes{};  ///< 0 for a mapped file.
  std::vector<std::string> warnings;
  std::string positive_class;  ///< Empty unless there are two.
};

/// Reads the dataset into shared memory as `plan` says, checking each value. Only mapped features
/// that no cache holds are left unread. Throws Error{Kind::kCancelled} soon after `stop` is
/// requested. Those of `arrays` that another job has loaded are not read again. Refuses labels and
/// splits that can give no meaningful figure.
LoadedJob load_job(const JobConfig& config, const Dataset& dataset, const JobInputs& inputs,
                   std::optional<InputFile> initial_model, const MemoryPlan& plan,
                   const std::stop_token& stop, DatasetArrays arrays = {});

/// Gives the job an empty queue, in place of any that it had, for the batches that follow `steps`.
void renew_queue(const JobConfig& config, LoadedJob& job, std::uint64_t steps = 0);

}  // namespace millrace

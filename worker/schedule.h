#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/dataset/shape.h"
#include "engine/sampling/batch.h"
#include "shm/batch_queue.h"
#include "worker/job_config.h"

namespace millrace {

/// The order of a job's work, which every process computes alike. Tickets run through each epoch's
/// training batches and then its validation batches, and at the end through the test batches.
class Schedule {
 public:
  /// A split of size 0 is not evaluated. The training split is not empty.
  Schedule(const JobConfig& config, const SplitSizes& splits);

  std::uint64_t epochs() const { return ceil_div(total_steps_, steps_per_epoch_); }
  std::uint64_t total_steps() const { return total_steps_; }
  Ticket tickets() const;

  /// Only the last epoch can be short, when `max_steps` ends it.
  std::uint64_t steps_in(std::uint64_t epoch) const;
  std::uint64_t batches_in(Phase phase, std::uint64_t epoch) const;

  struct Step {
    std::uint64_t first_batch = 0;
    std::uint64_t batches = 0;
    std::uint64_t seeds = 0;
  };
  /// Step `index` of any epoch. The last may have fewer batches, or a short one.
  Step step(std::uint64_t index) const;

  /// Inverses. The test phase has one epoch, 0.
  BatchKey key(Ticket ticket) const;
  Ticket ticket(const BatchKey& key) const;

  /// A batch's seeds, from `splits`, which holds the splits one after another. Training seeds are
  /// shuffled afresh each epoch, and for each epoch of pre-sampling, which has no tickets.
  std::vector<NodeId> seeds(const BatchKey& key, std::span<const NodeId> splits) const;

 private:
  std::uint64_t batches_of(Split split) const;
  Ticket tickets_per_epoch() const;
  Ticket first_test_ticket() const;

  SplitSizes splits_;
  bool evaluate_;
  std::uint64_t seed_;
  std::uint64_t batch_size_;
  std::uint64_t batches_per_step_;
  std::uint64_t steps_per_epoch_;
  std::uint64_t total_steps_;
};

}  // namespace millrace

#pragma once

#include <cstdint>

#include "engine/dataset/shape.h"
#include "engine/sampling/batch.h"
#include "job/config.h"
#include "shm/batch_queue.h"

namespace millrace {

/// The order of a job's work, which every process computes alike. Tickets run through each epoch's
/// training batches and then any validation batches, and at the end through the test batches. A
/// refit's follow, as many as it could need.
///
/// The batches of a step, or of an evaluation, are dealt out in turn to the trainers of all hosts.
/// A host's tickets number only its own trainers' batches.
class Schedule {
 public:
  /// A split of size 0 is not evaluated. The training split is not empty.
  Schedule(const JobConfig& config, const SplitSizes& splits);

  std::uint64_t epochs() const { return ceil_div(total_steps_, steps_per_epoch_); }
  std::uint64_t total_steps() const { return total_steps_; }
  Ticket tickets() const;

  /// The epoch of the last of `steps` steps. A job that resumes there has yet to validate it.
  std::uint64_t epoch_after(std::uint64_t steps) const;

  /// How many of `steps` steps are in that epoch.
  std::uint64_t steps_into_epoch(std::uint64_t steps) const;

  /// The first ticket that such a job needs.
  Ticket ticket_after(std::uint64_t steps) const;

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

  /// Inverses, for this host's batches. The test phase has one epoch, 0.
  BatchKey key(Ticket ticket) const;
  Ticket ticket(const BatchKey& key) const;

  /// Every `eval_every`th epoch is validated, and the last.
  bool validates(std::uint64_t epoch) const;

  /// The first ticket of an epoch, and of the test.
  Ticket first_ticket(std::uint64_t epoch) const;
  Ticket first_test_ticket() const;

  /// The pass that trains on all the splits. Its tickets count from the first of these.
  Schedule refit() const;
  Ticket first_refit_ticket() const;

  /// The share of the learning rate for the step that follows `steps`.
  double rate_share(std::uint64_t steps) const;

 private:
  BatchKey key_before_test(Ticket ticket) const;
  std::uint64_t batches_of(Split split) const;
  /// This host's share of the first `batches` that are dealt out, and the place of its `n`th.
  std::uint64_t share_of(std::uint64_t batches) const;
  std::uint64_t dealt(std::uint64_t n) const;
  /// Its share of an epoch's first `batches` training batches.
  Ticket training_tickets(std::uint64_t batches) const;

  SplitSizes splits_;
  bool evaluate_;
  bool refits_;
  std::uint64_t eval_every_;
  RateSchedule rate_schedule_;
  std::uint64_t warmup_steps_;

  std::uint64_t batch_size_;
  std::uint64_t batches_per_step_;
  std::uint64_t steps_per_epoch_;
  std::uint64_t total_steps_;
  std::uint64_t trainers_;
  std::uint64_t all_trainers_;
  std::uint64_t first_trainer_;
};

/// The schedule whose tickets number the batches of all the job's hosts.
Schedule whole_schedule(JobConfig config, const SplitSizes& splits);

/// For each batch of a step, the trainer that takes it, among those of all hosts. They are dealt
/// out in rounds, to each trainer whose share is not yet full.
std::vector<int> deal_batches(const JobConfig& config);

}  // namespace millrace

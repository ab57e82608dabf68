#include "worker/schedule.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace millrace {

Schedule::Schedule(const JobConfig& config, const SplitSizes& splits)
    : splits_(splits),
      evaluate_(config.evaluate),
      seed_(config.seed),
      batch_size_(config.batch_size),
      batches_per_step_(config.batches_per_step),
      steps_per_epoch_(ceil_div(batches_of(kTrainSplit), batches_per_step_)),
      total_steps_(
          std::min(config.epochs * steps_per_epoch_, config.max_steps.value_or(UINT64_MAX))),
      trainers_(std::max(1, config.trainers)),
      all_trainers_(trainers_ * config.hosts),
      first_trainer_(trainers_ * config.host) {}

Schedule whole_schedule(JobConfig config, const SplitSizes& splits) {
  config.hosts = 1;
  config.host = 0;
  return {config, splits};
}

std::uint64_t Schedule::batches_of(Split split) const {
  return split == kTrainSplit || evaluate_ ? ceil_div(splits_.at(split), batch_size_) : 0;
}

std::uint64_t Schedule::share_of(std::uint64_t batches) const {
  const std::uint64_t rest = batches % all_trainers_;
  return batches / all_trainers_ * trainers_ +
         std::clamp(rest, first_trainer_, first_trainer_ + trainers_) - first_trainer_;
}

std::uint64_t Schedule::dealt(std::uint64_t n) const {
  return n / trainers_ * all_trainers_ + first_trainer_ + n % trainers_;
}

Ticket Schedule::training_tickets(std::uint64_t batches) const {
  return batches / batches_per_step_ * share_of(batches_per_step_) +
         share_of(batches % batches_per_step_);
}

Ticket Schedule::tickets_per_epoch() const {
  return training_tickets(batches_of(kTrainSplit)) + share_of(batches_of(kValidSplit));
}

Ticket Schedule::first_test_ticket() const {
  return ticket_after(total_steps_) + share_of(batches_of(kValidSplit));
}

Ticket Schedule::tickets() const {
  return first_test_ticket() + share_of(batches_of(kTestSplit));
}

std::uint64_t Schedule::epoch_after(std::uint64_t steps) const {
  return steps == 0 ? 0 : (steps - 1) / steps_per_epoch_;
}

std::uint64_t Schedule::steps_into_epoch(std::uint64_t steps) const {
  return steps - epoch_after(steps) * steps_per_epoch_;
}

Ticket Schedule::ticket_after(std::uint64_t steps) const {
  const std::uint64_t batches =
      std::min(batches_of(kTrainSplit), steps_into_epoch(steps) * batches_per_step_);
  return epoch_after(steps) * tickets_per_epoch() + training_tickets(batches);
}

std::uint64_t Schedule::steps_in(std::uint64_t epoch) const {
  return std::min(steps_per_epoch_, total_steps_ - epoch * steps_per_epoch_);
}

std::uint64_t Schedule::batches_in(Phase phase, std::uint64_t epoch) const {
  if (phase != Phase::kTrain) return batches_of(phase == Phase::kValid ? kValidSplit : kTestSplit);
  return std::min(batches_of(kTrainSplit), steps_in(epoch) * batches_per_step_);
}

Schedule::Step Schedule::step(std::uint64_t index) const {
  const std::uint64_t first = index * batches_per_step_;
  const std::uint64_t batches = std::min(batches_per_step_, batches_of(kTrainSplit) - first);
  return {.first_batch = first,
          .batches = batches,
          .seeds = std::min(batches * batch_size_, splits_[kTrainSplit] - first * batch_size_)};
}

BatchKey Schedule::key(Ticket ticket) const {
  if (ticket >= first_test_ticket()) return {Phase::kTest, 0, dealt(ticket - first_test_ticket())};
  const std::uint64_t epoch = ticket / tickets_per_epoch();
  const std::uint64_t n = ticket % tickets_per_epoch();
  const Ticket training = training_tickets(batches_in(Phase::kTrain, epoch));
  if (n >= training) return {Phase::kValid, epoch, dealt(n - training)};
  const std::uint64_t per_step = share_of(batches_per_step_);
  return {Phase::kTrain, epoch, n / per_step * batches_per_step_ + dealt(n % per_step)};
}

Ticket Schedule::ticket(const BatchKey& key) const {
  if (key.phase == Phase::kTest) return first_test_ticket() + share_of(key.index);
  const Ticket first = key.epoch * tickets_per_epoch();
  if (key.phase == Phase::kTrain) return first + training_tickets(key.index);
  return first + training_tickets(batches_in(Phase::kTrain, key.epoch)) + share_of(key.index);
}

std::vector<NodeId> Schedule::seeds(const BatchKey& key, std::span<const NodeId> splits) const {
  const auto [train, valid, test] = splits_;
  std::span<const NodeId> split = splits.first(train);
  if (key.phase == Phase::kValid) split = splits.subspan(train, valid);
  if (key.phase == Phase::kTest) split = splits.subspan(train + valid, test);

  const std::uint64_t first = key.index * batch_size_;
  std::vector<NodeId> seeds(std::min(batch_size_, split.size() - first));
  const bool shuffled = key.phase == Phase::kTrain || key.phase == Phase::kPresample;
  const Random random = Random(seed_, Purpose::kShuffle).at(key.epoch);
  const Permutation shuffle(split.size(),
                            key.phase == Phase::kTrain ? random : random.at(UINT32_MAX));
  for (std::size_t i = 0; i < seeds.size(); ++i) {
    seeds[i] = split[shuffled ? shuffle[first + i] : first + i];
  }
  return seeds;
}

}  // namespace millrace

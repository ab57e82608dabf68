#include "job/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/arithmetic.h"

namespace millrace {

Schedule::Schedule(const JobConfig& config, const SplitSizes& splits)
    : splits_(splits),
      evaluate_(!config.no_eval),
      refits_(config.refit),
      eval_every_(config.eval_every),
      rate_schedule_(config.lr_schedule),
      warmup_steps_(config.warmup_steps),
      batch_size_(config.batch_size),
      batches_per_step_(std::max<std::uint64_t>(1, config.batches_per_step)),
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

bool Schedule::validates(std::uint64_t epoch) const {
  return batches_of(kValidSplit) > 0 && ((epoch + 1) % eval_every_ == 0 || epoch + 1 == epochs());
}

Ticket Schedule::first_ticket(std::uint64_t epoch) const {
  return epoch * training_tickets(batches_of(kTrainSplit)) +
         epoch / eval_every_ * share_of(batches_of(kValidSplit));
}

Ticket Schedule::first_test_ticket() const {
  return ticket_after(total_steps_) + share_of(batches_of(kValidSplit));
}

Schedule Schedule::refit() const {
  Schedule second = *this;
  second.splits_ = {splits_[kTrainSplit] + splits_[kValidSplit] + splits_[kTestSplit], 0, 0};
  second.steps_per_epoch_ = ceil_div(second.batches_of(kTrainSplit), batches_per_step_);
  second.refits_ = false;
  return second;
}

Ticket Schedule::first_refit_ticket() const {
  return first_test_ticket() + share_of(batches_of(kTestSplit));
}

Ticket Schedule::tickets() const {
  return first_refit_ticket() + (refits_ ? refit().ticket_after(total_steps_) : 0);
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
  return first_ticket(epoch_after(steps)) + training_tickets(batches);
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
  if (refits_ && ticket >= first_refit_ticket()) {
    const BatchKey second = refit().key_before_test(ticket - first_refit_ticket());
    return {Phase::kRefit, second.epoch, second.index};
  }
  if (ticket >= first_test_ticket()) return {Phase::kTest, 0, dealt(ticket - first_test_ticket())};
  return key_before_test(ticket);
}

BatchKey Schedule::key_before_test(Ticket ticket) const {
  // The epochs come in rounds that end with a validation. The last round may be short.
  const Ticket round = first_ticket(eval_every_);
  const Ticket each = training_tickets(batches_of(kTrainSplit));
  const std::uint64_t within = each == 0 ? eval_every_ : ticket % round / each;
  const std::uint64_t epoch =
      std::min(ticket / round * eval_every_ + std::min(within, eval_every_ - 1), epochs() - 1);
  const std::uint64_t n = ticket - first_ticket(epoch);
  const Ticket training = training_tickets(batches_in(Phase::kTrain, epoch));
  if (n >= training) return {Phase::kValid, epoch, dealt(n - training)};
  const std::uint64_t per_step = share_of(batches_per_step_);
  return {Phase::kTrain, epoch, n / per_step * batches_per_step_ + dealt(n % per_step)};
}

Ticket Schedule::ticket(const BatchKey& key) const {
  if (key.phase == Phase::kTest) return first_test_ticket() + share_of(key.index);
  if (key.phase == Phase::kRefit)
    return first_refit_ticket() + refit().first_ticket(key.epoch) + training_tickets(key.index);
  const Ticket first = first_ticket(key.epoch);
  if (key.phase == Phase::kTrain) return first + training_tickets(key.index);
  return first + training_tickets(batches_in(Phase::kTrain, key.epoch)) + share_of(key.index);
}

double Schedule::rate_share(std::uint64_t steps) const {
  if (steps < warmup_steps_)
    return static_cast<double>(steps + 1) / static_cast<double>(warmup_steps_);
  if (rate_schedule_ == RateSchedule::kConstant) return 1;
  const double done = static_cast<double>(steps - warmup_steps_) /
                      static_cast<double>(total_steps_ - warmup_steps_);
  return rate_schedule_ == RateSchedule::kLinear ? 1 - done
                                                 : (1 + std::cos(std::numbers::pi * done)) / 2;
}

std::vector<int> deal_batches(const JobConfig& config) {
  const std::uint64_t batches = std::max<std::uint64_t>(1, config.batches_per_step);
  std::vector<int> dealt;
  for (std::uint64_t round = 0; round < batches && dealt.size() < batches; ++round) {
    for (int rank = 0; rank < all_trainers(config); ++rank) {
      if (config.trainer_shares.empty() || round < config.trainer_shares.at(rank))
        dealt.push_back(rank);
    }
  }
  dealt.resize(batches);
  return dealt;
}

}  // namespace millrace

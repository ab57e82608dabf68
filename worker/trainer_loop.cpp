#include "worker/trainer_loop.h"

#include <array>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "engine/collective/collective.h"
#include "shm/batch_queue.h"
#include "worker/replica.h"
#include "worker/schedule.h"

namespace millrace {
namespace {

constexpr double kSecondsBetweenSaves = 5;

/// Sums over seeds.
struct Totals {
  double loss = 0;
  double correct = 0;
  double seeds = 0;

  double mean_loss() const { return loss / seeds; }
  double accuracy() const { return correct / seeds; }
};

/// Selects the seat's GPU too, which NCCL needs.
std::unique_ptr<Collective> join(const Seat& seat, const Group& group) {
  if (seat.device.is_gpu()) select_gpu(seat.device);
  if (group.size == 1) return std::make_unique<Collective>(group);
  return seat.device.is_gpu() ? make_nccl_collective(group) : make_ucc_collective(group);
}

class Trainer {
 public:
  Trainer(const JobConfig& config, const SharedJob& job, const Seat& seat, Meter& meter,
          const TrainerHooks& hooks)
      : config_(&config),
        hooks_(&hooks),
        meter_(&meter),
        rank_(seat.rank),
        snapshots_(seat.device.is_gpu() && config.trainers > 1 && seat.rank == 0),
        schedule_(config, job.shape.splits),
        queue_memory_(job.map(kBatchQueue)),
        queue_(BatchQueue::attach(queue_memory_.bytes())),
        collective_(join(seat, {.rank = rank_,
                                .size = config.trainers,
                                .allgather = hooks.allgather,
                                .abandoned = [this] { return queue_.closed(); }})),
        replica_(
            config, job, seat, queue_memory_.bytes(),
            [this](const std::function<bool()>& done) {
              collective_->await(done, "finish a batch");
            },
            hooks.on_warning) {
    meter.update([](Tally& tally) { tally.gpu_bytes = gpu_bytes_held(); });
  }

  void run() {
    for (std::uint64_t epoch = 0; epoch < schedule_.epochs(); ++epoch) run_epoch(epoch);
    save();
    if (schedule_.batches_in(Phase::kTest, 0) > 0) {
      learner().restore_weights();
      const Totals test = evaluate(Phase::kTest, 0);
      if (rank_ == 0) hooks_->on_tested(test.accuracy());
    }
    collective_->leave();
  }

  /// Saves what has been learnt, when the loop is cut short.
  void salvage() {
    const bool sound = collective_->abort();
    const bool validated = kept_ && kept_->valid_accuracy;
    if (diverged_ && !validated) return;
    if (!sound) steps_ = sound_steps_;
    if (!validated && steps_ > (kept_ ? kept_->steps : 0)) {
      if (!sound) learner().restore_snapshot(steps_ % Learner::kSnapshots);
      keep(std::nullopt);
    }
    save();
  }

 private:
  Learner& learner() { return replica_.learner(); }

  void run_epoch(std::uint64_t epoch) {
    const Stopwatch watch;
    meter_->update([&](Tally& tally) { tally.epoch = epoch + 1; });
    Totals train;
    for (std::uint64_t step = 0; step < schedule_.steps_in(epoch); ++step) {
      run_step(epoch, schedule_.step(step), train);
    }
    train = finish_phase(train);
    EpochReport report;
    report.epoch = epoch + 1;
    report.steps = steps_;
    report.train_loss = train.mean_loss();
    report.train_accuracy = train.accuracy();
    if (schedule_.batches_in(Phase::kValid, epoch) > 0) {
      const Totals valid = evaluate(Phase::kValid, epoch);
      report.valid_loss = valid.mean_loss();
      report.valid_accuracy = valid.accuracy();
      report.best = !kept_ || report.valid_accuracy > kept_->valid_accuracy;
    }
    if ((report.best || !report.valid_accuracy) && !keep(report.valid_accuracy)) diverged();
    report.seconds = watch.seconds();
    if (rank_ == 0) hooks_->on_epoch(report);
    if (since_save_.seconds() > kSecondsBetweenSaves) save();
  }

  void run_step(std::uint64_t epoch, const Schedule::Step& step, Totals& totals) {
    const Stopwatch whole;
    if (snapshots_) learner().take_snapshot(steps_ % Learner::kSnapshots);
    for (std::uint64_t i = rank_; i < step.batches; i += config_->trainers) {
      run_batch({Phase::kTrain, epoch, step.first_batch + i}, 1.0 / static_cast<double>(step.seeds),
                totals);
    }
    // The step before has scored its last batch, so the sums that its snapshot rests on were whole.
    if (snapshots_ && steps_ > 0) sound_steps_ = steps_ - 1;
    Stopwatch watch;
    collective_->sum_gradient(learner().gradient());
    meter_->add_time(kReduce, watch.lap());
    learner().update();
    ++steps_;
    meter_->update([&](Tally& tally) {
      tally.seconds[kUpdate] += watch.lap();
      tally.steps = steps_;
      tally.step_seconds += whole.seconds();
    });
  }

  Totals evaluate(Phase phase, std::uint64_t epoch) {
    Totals totals;
    for (std::uint64_t i = rank_; i < schedule_.batches_in(phase, epoch); i += config_->trainers) {
      run_batch({phase, epoch, i}, 0, totals);
    }
    return finish_phase(totals);
  }

  void run_batch(const BatchKey& key, double weight, Totals& totals) {
    meter_->update([&](Tally& tally) { tally.phase = key.phase; });
    feed(key, weight);
    add_scores(kBatchesInFlight - 1, totals);
  }

  /// The slot is released on return, before any wait that the other trainers could prolong.
  void feed(const BatchKey& key, double weight) {
    const Stopwatch watch;
    const std::optional<ReadLease> lease = queue_.acquire(schedule_.ticket(key), rank_);
    if (!lease) fail(Kind::kCancelled, "the job was stopped");
    meter_->add_time(kWait, watch.seconds());

    const Batch batch = read_batch(lease->bytes());
    if (key.phase == Phase::kTrain) {
      learner().learn(batch, weight);
    } else {
      learner().evaluate(batch);
    }
    meter_->update([&](Tally& tally) {
      tally.count(batch);
      tally.feature_bytes += batch.feature_reads() * replica_.features().row_bytes();
    });
  }

  /// On a GPU a batch's score comes one batch late, so that the GPU always has work queued.
  void add_scores(std::size_t running, Totals& totals) {
    for (const BatchScore& score : learner().take_scores(running)) {
      if (!std::isfinite(score.loss)) diverged();
      const auto seeds = static_cast<double>(score.seeds);
      totals.loss += score.loss;
      totals.correct += static_cast<double>(score.correct);
      totals.seeds += seeds;
      meter_->update([&](Tally& tally) {
        tally.cache_hits += score.cache_hits;
        tally.cache_misses += score.cache_misses;
        tally.moved_bytes += score.moved_bytes;
        tally.seconds[kGather] += score.gather_seconds;
        tally.seconds[kForward] += score.forward_seconds;
        tally.seconds[kBackward] += score.backward_seconds;
        if (tally.phase == Phase::kTrain) tally.loss = score.loss / seeds;
      });
    }
  }

  /// Waits for the last scores, and returns the totals of all the trainers.
  Totals finish_phase(Totals mine) {
    add_scores(0, mine);
    const Stopwatch watch;
    std::array values{mine.loss, mine.correct, mine.seeds};
    collective_->sum(values);
    meter_->add_time(kReduce, watch.seconds());
    return {values[0], values[1], values[2]};
  }

  [[noreturn]] void diverged() {
    diverged_ = true;
    fail(Kind::kFailed,
         "training diverged: after step {} the model no longer gives finite numbers.\n"
         "Lower --lr (now {}), or scale the features to about unit size.",
         steps_, config_->learning_rate);
  }

  bool keep(std::optional<double> valid_accuracy) {
    if (!learner().keep_weights()) return false;
    kept_ = {.epoch = ceil_div(steps_, schedule_.steps_in(0)),
             .steps = steps_,
             .valid_accuracy = valid_accuracy};
    return true;
  }

  void save() {
    if (rank_ != 0 || !kept_ || kept_->steps == saved_steps_) return;
    const SavedModel kept = *kept_;
    write_atomically(config_->out_dir / "model.safetensors", learner().export_weights());
    saved_steps_ = kept.steps;
    since_save_.lap();
    hooks_->on_saved(kept);
  }

  const JobConfig* config_;
  const TrainerHooks* hooks_;
  Meter* meter_;
  int rank_;
  /// A GPU runs behind its host, so a stop can cut short a sum that later updates were queued
  /// after. The weights to save must then come from before it.
  bool snapshots_;
  Schedule schedule_;
  Mapping queue_memory_;
  BatchQueue queue_;
  std::unique_ptr<Collective> collective_;
  Replica replica_;
  std::uint64_t steps_ = 0;
  std::uint64_t sound_steps_ = 0;  ///< Those behind the latest snapshot that is known to be right.
  std::optional<SavedModel> kept_;
  std::uint64_t saved_steps_ = 0;
  Stopwatch since_save_;
  bool diverged_ = false;
};

}  // namespace

void run_trainer(const JobConfig& config, const SharedJob& job, const Seat& seat, Meter& meter,
                 const TrainerHooks& hooks) {
  Trainer trainer(config, job, seat, meter, hooks);
  try {
    trainer.run();
  } catch (...) {
    const Error first = current_error();
    try {
      trainer.salvage();
    } catch (...) {
      const std::string second = current_error().what();
      if (second != first.what()) hooks.on_warning("the latest weights were not saved: " + second);
    }
    throw;
  }
}

}  // namespace millrace

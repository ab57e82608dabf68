#include "worker/trainer_loop.h"

#include <unistd.h>

#include <array>
#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "engine/collective/collective.h"
#include "engine/features/load.h"
#include "engine/nn/learner.h"
#include "shm/batch_queue.h"
#include "worker/schedule.h"
#include "worker/trainer_process.h"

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

LearnerConfig learner_config(const JobConfig& config, const DatasetShape& shape) {
  return {.shape = model_shape(config, shape),
          .bounds = batch_bounds(config, shape),
          .learning_rate = config.learning_rate,
          .weight_decay = config.weight_decay,
          .dropout = config.dropout,
          .seed = config.seed,
          .threads = config.threads,
          .library = preferred_matrix_library()};
}

class Trainer {
 public:
  Trainer(const JobConfig& config, const SharedJob& job, int rank, Meter& meter,
          const TrainerHooks& hooks)
      : config_(&config),
        hooks_(&hooks),
        meter_(&meter),
        rank_(rank),
        schedule_(config, job.shape.splits),
        feature_memory_(job.map(kFeatureTable)),
        label_memory_(job.map(kLabelTable)),
        queue_memory_(job.map(kBatchQueue)),
        queue_(BatchQueue::attach(queue_memory_.bytes())),
        features_{.data = feature_memory_.bytes().data(),
                  .width = job.shape.feature_dim,
                  .stored = job.shape.feature_type,
                  .read_as = config.feature_type.value_or(job.shape.feature_type)},
        learner_(learner_config(config, job.shape), features_, label_memory_.as<Label>()) {
    remove_openmp_registration(getpid());
  }

  void run() {
    Collective collective({.rank = rank_,
                           .size = config_->trainers,
                           .allgather = hooks_->allgather,
                           .abandoned = [this] { return queue_.closed(); }});
    for (std::uint64_t epoch = 0; epoch < schedule_.epochs(); ++epoch) run_epoch(epoch, collective);
    save();
    if (schedule_.batches_in(Phase::kTest, 0) > 0) {
      learner_.restore_weights();
      const Totals test = evaluate(Phase::kTest, 0, collective);
      if (rank_ == 0) hooks_->on_tested(test.accuracy());
    }
    collective.leave();
  }

  /// Saves what has been learnt, when the loop is cut short.
  void salvage() {
    const bool validated = kept_ && kept_->valid_accuracy;
    if (diverged_ && !validated) return;
    if (!validated && steps_ > (kept_ ? kept_->steps : 0)) keep(std::nullopt);
    save();
  }

 private:
  void run_epoch(std::uint64_t epoch, Collective& collective) {
    const Stopwatch watch;
    meter_->update([&](Tally& tally) { tally.epoch = epoch + 1; });
    Totals train;
    for (std::uint64_t step = 0; step < schedule_.steps_in(epoch); ++step) {
      run_step(epoch, schedule_.step(step), train, collective);
    }
    train = sum(train, collective);
    EpochReport report;
    report.epoch = epoch + 1;
    report.steps = steps_;
    report.train_loss = train.mean_loss();
    report.train_accuracy = train.accuracy();
    if (schedule_.batches_in(Phase::kValid, epoch) > 0) {
      const Totals valid = evaluate(Phase::kValid, epoch, collective);
      report.valid_loss = valid.mean_loss();
      report.valid_accuracy = valid.accuracy();
      report.best = !kept_ || report.valid_accuracy > kept_->valid_accuracy;
    }
    if ((report.best || !report.valid_accuracy) && !keep(report.valid_accuracy)) diverged();
    report.seconds = watch.seconds();
    if (rank_ == 0) hooks_->on_epoch(report);
    if (since_save_.seconds() > kSecondsBetweenSaves) save();
  }

  void run_step(std::uint64_t epoch, const Schedule::Step& step, Totals& totals,
                Collective& collective) {
    const Stopwatch whole;
    for (std::uint64_t i = rank_; i < step.batches; i += config_->trainers) {
      run_batch({Phase::kTrain, epoch, step.first_batch + i}, 1.0 / static_cast<double>(step.seeds),
                totals);
    }
    Stopwatch watch;
    collective.sum(learner_.gradient());
    meter_->add_time(kReduce, watch.lap());
    learner_.update();
    ++steps_;
    last_epoch_ = epoch + 1;
    meter_->update([&](Tally& tally) {
      tally.seconds[kUpdate] += watch.lap();
      tally.steps = steps_;
      tally.step_seconds += whole.seconds();
    });
  }

  Totals evaluate(Phase phase, std::uint64_t epoch, Collective& collective) {
    Totals totals;
    for (std::uint64_t i = rank_; i < schedule_.batches_in(phase, epoch); i += config_->trainers) {
      run_batch({phase, epoch, i}, 0, totals);
    }
    return sum(totals, collective);
  }

  /// The slot is released on return, before any wait for the other trainers.
  void run_batch(const BatchKey& key, double weight, Totals& totals) {
    meter_->update([&](Tally& tally) { tally.phase = key.phase; });
    const Stopwatch watch;
    const std::optional<ReadLease> lease = queue_.acquire(schedule_.ticket(key), rank_);
    if (!lease) fail(Kind::kCancelled, "the job was stopped");
    meter_->add_time(kWait, watch.seconds());

    const Batch batch = read_batch(lease->bytes());
    const bool training = key.phase == Phase::kTrain;
    const BatchScore score = training ? learner_.learn(batch, weight) : learner_.evaluate(batch);
    if (!std::isfinite(score.loss)) explain_bad_loss(batch);

    const auto seeds = static_cast<double>(batch.seeds().size());
    totals.loss += score.loss;
    totals.correct += static_cast<double>(score.correct);
    totals.seeds += seeds;
    meter_->update([&](Tally& tally) {
      tally.count(batch);
      tally.feature_bytes +=
          (batch.blocks.front().sources.size() + batch.nodes.size()) * features_.row_bytes();
      tally.seconds[kGather] += score.gather_seconds;
      tally.seconds[kForward] += score.forward_seconds;
      tally.seconds[kBackward] += score.backward_seconds;
      if (training) tally.loss = score.loss / seeds;
    });
  }

  Totals sum(const Totals& mine, Collective& collective) {
    const Stopwatch watch;
    std::array values{mine.loss, mine.correct, mine.seeds};
    collective.sum(std::span<double>(values));
    meter_->add_time(kReduce, watch.seconds());
    return {values[0], values[1], values[2]};
  }

  /// A mapped table was not checked on loading, so its rows are the first suspects.
  [[noreturn]] void explain_bad_loss(const Batch& batch) {
    for (const std::span<const NodeId> rows : {batch.nodes, batch.blocks.front().sources}) {
      for (const NodeId row : rows) check_row(features_, row, config_->dataset / "feat.bin");
    }
    diverged();
  }

  [[noreturn]] void diverged() {
    diverged_ = true;
    fail(Kind::kFailed,
         "training diverged: after step {} the model no longer gives finite numbers.\n"
         "Lower --lr (now {}), or scale the features to about unit size.",
         steps_, config_->learning_rate);
  }

  bool keep(std::optional<double> valid_accuracy) {
    if (!learner_.keep_weights()) return false;
    kept_ = {.epoch = last_epoch_, .steps = steps_, .valid_accuracy = valid_accuracy};
    return true;
  }

  void save() {
    if (rank_ != 0 || !kept_ || kept_->steps == saved_steps_) return;
    write_atomically(config_->out_dir / "model.safetensors", learner_.export_weights());
    saved_steps_ = kept_->steps;
    since_save_.lap();
    hooks_->on_saved(*kept_);
  }

  const JobConfig* config_;
  const TrainerHooks* hooks_;
  Meter* meter_;
  int rank_;
  Schedule schedule_;
  Mapping feature_memory_;
  Mapping label_memory_;
  Mapping queue_memory_;
  BatchQueue queue_;
  RowTable features_;
  Learner learner_;
  std::uint64_t steps_ = 0;
  std::uint64_t last_epoch_ = 0;
  std::optional<SavedModel> kept_;
  std::uint64_t saved_steps_ = 0;
  Stopwatch since_save_;
  bool diverged_ = false;
};

}  // namespace

void run_trainer(const JobConfig& config, const SharedJob& job, int rank, Meter& meter,
                 const TrainerHooks& hooks) {
  Trainer trainer(config, job, rank, meter, hooks);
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

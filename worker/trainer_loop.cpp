#include "worker/trainer_loop.h"

#include <array>
#include <cmath>

#include "artifacts/checkpoint_folder.h"
#include "artifacts/model_card.h"
#include "artifacts/resume.h"
#include "base/clock.h"
#include "base/error.h"
#include "engine/collective/collective.h"
#include "job/checks.h"
#include "job/links.h"
#include "job/schedule.h"
#include "job/shapes.h"
#include "shm/batch_queue.h"
#include "worker/diagnostics.h"
#include "worker/link_ranking.h"
#include "worker/replica.h"

namespace millrace {
namespace {

constexpr double kSecondsBetweenSaves = 5;
constexpr std::uint64_t kWarmUpSteps = 8;

/// Selects the worker's GPU too, which NCCL needs.
std::unique_ptr<Collective> join(const WorkerPlacement& placement, const Group& group) {
  if (placement.device.is_gpu()) select_gpu(placement.device);
  if (group.size == 1) return std::make_unique<Collective>(group);
  return placement.device.is_gpu() ? make_nccl_collective(group) : make_ucc_collective(group);
}

class Trainer {
 public:
  Trainer(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
          Meter& meter, const TrainerHooks& hooks)
      : config_(&config),
        job_(&job),
        hooks_(&hooks),
        meter_(&meter),
        local_rank_(placement.rank),
        rank_(config.host * config.trainers + placement.rank),
        ranks_(all_trainers(config)),
        snapshots_(placement.device.is_gpu() && ranks_ > 1 && local_rank_ == 0 &&
                   config.node_embeddings == 0),
        splits_(job.shape.splits),
        selected_(selected_metric(config, job.shape)),
        schedule_(config, job.shape.splits),
        whole_schedule_(whole_schedule(config, job.shape.splits)),
        dealt_(deal_batches(config)),
        queue_memory_(job.map(kBatchQueue)),
        queue_(BatchQueue::attach(queue_memory_.bytes())),
        collective_(meter.waiting([&] {
          return join(placement, {.rank = rank_,
                                  .size = ranks_,
                                  .allgather = hooks.allgather,
                                  .abandoned = [this] { return queue_.closed(); },
                                  .announce_abort = [this] { queue_.announce_abort(); },
                                  .abort_announced = [this] { return queue_.abort_announced(); },
                                  .notice = std::chrono::seconds(config.hosts > 1 ? 2 : 0)});
        })),
        replica_(
            config, job, placement, queue_memory_.bytes(),
            [this](const std::function<bool()>& done) {
              meter_->waiting([&] { collective_->await(done, "finish a batch"); });
            },
            hooks.on_warning),
        checkpointer_(config),
        state_(first_checkpoint(config, job.shape, job.fingerprint)) {
    if (!job.checkpoint.empty()) resume(CheckpointFile(job.checkpoint));
    if (ranks_links(config, job.shape)) {
      ranking_.emplace(
          config, job, rank_,
          [this](std::span<double> values) { meter_->waiting([&] { collective_->sum(values); }); },
          [this] { show_progress(); });
    }
    meter.update([](WorkerStats& stats) { stats.gpu_bytes = gpu_bytes_held(); });
  }

  void run() {
    await_embeddings();
    for (std::uint64_t epoch = schedule_.epoch_after(state_.steps); !trained_; ++epoch)
      run_epoch(epoch);
    save();
    Metrics figures = state_.kept.value_or(SavedModel()).valid;
    if (schedule_.batches_in(Phase::kTest, 0) > 0) {
      learner().restore_weights();
      embeddings().restore();
      await_embeddings();
      link_score_ = state_.kept.value_or(SavedModel()).link_score;
      figures = evaluate(Phase::kTest, 0);
      if (rank_ == 0 && hooks_->on_diagnosed) diagnose_test();
      measure_baseline_once(Phase::kTest);
      if (rank_ == 0) hooks_->on_tested(figures, baseline_);
    }
    if (rank_ == 0 && !baseline_.beaten_by(figures).value_or(true)) warn_of_no_gain(figures);
    if (config_->refit) refit(state_.kept.value_or(SavedModel()).steps);
    meter_->waiting([&] { collective_->leave(); });
  }

  /// Saves what has been learnt, when the loop is cut short.
  void save_after_stop() {
    const bool sound = (collective_->abort() || embeddings().exist()) && !torn_;
    if (local_rank_ != 0) return;
    const bool validated = state_.kept && state_.kept->validated();
    if (diverged_ && !validated) return;
    if (!diverged_ && (sound || sound_steps_ > checkpointed_steps_)) {
      if (!sound) {
        state_.steps = sound_steps_;
        learner().restore_snapshot(sound_steps_ % Learner::kSnapshots);
      }
      if (!trained_) write_checkpoint();
      if (!validated && state_.steps > (state_.kept ? state_.kept->steps : 0)) keep({});
    }
    save();
  }

 private:
  Learner& learner() { return replica_.learner(); }
  SharedEmbeddings& embeddings() { return replica_.embeddings(); }

  /// A barrier, between the writing of the embeddings and their reading.
  void await_embeddings() {
    if (!embeddings().exist()) return;
    double nothing = 0;
    meter_->waiting([&] { collective_->sum({&nothing, 1}); });
  }

  /// For long work that waits for nothing, and so would neither notice a stop nor seem alive.
  void show_progress() {
    if (meter_->waiting([&] { return queue_.closed(); }))
      fail(Kind::kCancelled, "the job was stopped");
  }

  void resume(const CheckpointFile& file) {
    const Checkpoint& earlier = file.state();
    learner().load_arrays(file.arrays(), earlier.steps);
    embeddings().load_arrays(file.arrays());
    checkpointed_steps_ = state_.steps = earlier.steps;
    state_.kept = earlier.kept;
    state_.history = earlier.history;
    // The trainers' totals are summed at the epoch's end.
    state_.epoch_so_far = earlier.epoch_so_far.times(1.0 / ranks_);
  }

  void run_epoch(std::uint64_t epoch) {
    const Stopwatch watch;
    const bool resumed = epoch == schedule_.epoch_after(state_.steps);
    meter_->update([&](WorkerStats& stats) {
      stats.epoch = epoch + 1;
      stats.steps = state_.steps;
    });
    Totals train = resumed ? state_.epoch_so_far : Totals();
    for (std::uint64_t step = resumed ? schedule_.steps_into_epoch(state_.steps) : 0;
         step < schedule_.steps_in(epoch); ++step) {
      run_step(epoch, schedule_.step(step), train);
      state_.epoch_so_far = train;
      if (step + 1 < schedule_.steps_in(epoch)) checkpoint_if_due();
    }
    train = state_.epoch_so_far = finish_phase(train);
    checkpoint_if_due();
    trained_ = state_.steps == schedule_.total_steps();

    EpochReport report;
    report.epoch = epoch + 1;
    report.steps = state_.steps;
    report.train_loss = train.mean_loss();
    if (replica_.objective().task->labels == LabelKind::kClass)
      report.train_accuracy = train.accuracy();
    if (schedule_.validates(epoch)) validate(report);
    if (has_blown_up(report)) blown_up(report);
    if ((report.best || schedule_.batches_in(Phase::kValid, epoch) == 0) && !keep(report.valid))
      diverged();
    if (report.stops_early) stop_after(epoch);
    report.seconds = watch.seconds();
    state_.history.push_back(report);
    if (rank_ == 0) hooks_->on_epoch(report);
    if (since_save_.seconds() > kSecondsBetweenSaves) save();
  }

  void validate(EpochReport& report) {
    report.valid = evaluate(Phase::kValid, report.epoch - 1);
    // Whether it is defined depends on the labels alone, and so is the same after any restart.
    if (!report.valid.at(selected_)) {
      hooks_->on_warning(
          fmt::format("the validation split has no {}, since it lacks either positives or "
                      "negatives. Its loss chooses the best epoch.",
                      kMetricNames.at(std::exchange(selected_, kLoss))));
    }
    measure_baseline_once(Phase::kValid);
    const std::optional<double> score = report.valid.at(selected_);
    const SavedModel kept = state_.kept.value_or(SavedModel());
    const std::optional<double> record = kept.valid.at(selected_);
    report.best = !record || kept.steps == state_.steps ||
                  (lower_is_better(selected_) ? score < record : score > record);
    // A ranking can be perfect long before the probabilities are right.
    const bool surer =
        config_->revision >= 2 && score == record && report.valid[kLoss] < kept.valid[kLoss];
    report.best = report.best || surer;
    report.stops_early = !report.best && !trained_ && config_->patience > 0U &&
                         (report.epoch - kept.epoch) / config_->eval_every >= config_->patience;
  }

  /// Goes on to the test. The batches that samplers could already have begun are read and dropped.
  void stop_after(std::uint64_t epoch) {
    const Ticket next = schedule_.first_ticket(epoch + 1);
    const Ticket untouched = std::min(next + queue_.shape().slots, schedule_.first_test_ticket());
    skipped_ = schedule_.first_test_ticket() - untouched;
    if (local_rank_ == 0) {
      await_sums();
      write_checkpoint();
      queue_.skip(untouched, skipped_);
      for (Ticket ticket = next; ticket < untouched; ++ticket) acquire(ticket);
    }
    trained_ = true;
  }

  /// It has no checkpoints. Until it ends, the model's file and the weights set aside are those of
  /// the first pass, so a job that is stopped keeps them, and one that resumes refits from the
  /// start.
  void refit(std::uint64_t steps) {
    const Schedule second = schedule_.refit();
    const bool needless = replica_.has_learnt_every_edge();
    if (local_rank_ == 0)
      queue_.end_at(schedule_.first_refit_ticket() + (needless ? 0 : second.ticket_after(steps)));
    if (needless) return;
    replica_.restart();
    await_embeddings();
    Totals totals;
    for (std::uint64_t done = 0; done < steps; ++done) {
      const std::uint64_t epoch = second.epoch_after(done + 1);
      learn_batches({Phase::kRefit, epoch}, second.step(second.steps_into_epoch(done + 1) - 1),
                    totals);
      sum_gradients();
      update(schedule_.rate_share(done));
    }
    finish_phase(totals);
    await_sums();
    if (!replica_.keep_weights()) diverged();
    if (rank_ != 0) return;
    replica_.save(state_.kept.value_or(SavedModel()).link_score, /*refitted=*/true);
    hooks_->on_refitted();
  }

  /// This trainer's share of a step of that epoch.
  void learn_batches(BatchKey key, const Schedule::Step& step, Totals& totals) {
    // CUDA loads a kernel at its first launch, and may then wait for a running all-reduce, where
    // the host cannot notice a peer's death. So the first steps run with none, as does one whose
    // short batch may take other kernels.
    if (steps_begun_++ < kWarmUpSteps || step.seeds < step.batches * config_->batch_size)
      await_sums();
    for (std::uint64_t i = 0; i < step.batches; ++i) {
      if (dealt_[i] != rank_) continue;
      key.index = step.first_batch + i;
      run_batch(key, 1.0 / static_cast<double>(step.seeds), totals);
    }
  }

  void sum_gradients() {
    meter_->waiting([&] {
      if (!learner().gradient().empty()) collective_->sum_gradient(learner().gradient());
      if (embeddings().exist())
        embeddings().sum_gradients(*collective_, rank_, [&] { torn_ = true; });
    });
  }

  void update(double rate_share) {
    embeddings().update(rate_share);
    await_embeddings();
    learner().update(rate_share);
    torn_ = false;
  }

  void run_step(std::uint64_t epoch, const Schedule::Step& step, Totals& totals) {
    const Stopwatch whole;
    if (snapshots_) learner().take_snapshot(state_.steps % Learner::kSnapshots);
    learn_batches({Phase::kTrain, epoch}, step, totals);
    // The step before has scored its last batch, so the sums that its snapshot rests on were whole.
    // A trainer without a batch has no such proof.
    if (snapshots_ && std::cmp_greater_equal(rank_, step.batches)) await_sums();
    if (snapshots_ && state_.steps > 0) sound_steps_ = state_.steps - 1;
    Stopwatch watch;
    sum_gradients();
    meter_->add_time(kReduce, watch.lap());
    update(schedule_.rate_share(state_.steps));
    ++state_.steps;
    meter_->update([&](WorkerStats& stats) {
      stats.seconds[kUpdate] += watch.lap();
      stats.steps = state_.steps;
      ++stats.timed_steps;
      stats.step_seconds += whole.seconds();
    });
  }

  /// Validation chooses how a model that ranks links scores them, and the test keeps to that.
  Metrics evaluate(Phase phase, std::uint64_t epoch) {
    const bool validates = phase == Phase::kValid;
    if (validates) link_score_ = first_link_score(*config_);
    const bool chooses = validates && config_->loss == LinkLoss::kSoftmax;
    Metrics ranked;
    if (ranking_ && (!validates || chooses || judges_suggestions(selected_))) {
      meter_->update([&](WorkerStats& stats) { stats.phase = phase; });
      ranked = ranking_->measure(learner(), split_of(phase), link_score_, chooses);
    }
    learner().set_link_score(link_score_);
    Metrics metrics = evaluate_examples(phase, epoch);
    if (validates && config_->loss != LinkLoss::kLogistic)
      metrics[kLoss] = calibrate(outcomes_, link_score_);
    std::ranges::copy(std::span(ranked).subspan(kRecallAt10), &metrics[kRecallAt10]);
    return metrics;
  }

  Metrics evaluate_examples(Phase phase, std::uint64_t epoch) {
    outcomes_.assign(splits_.at(split_of(phase)) * replica_.objective().targets_each(), {});
    Totals totals;
    for (std::uint64_t i = rank_; i < schedule_.batches_in(phase, epoch); i += ranks_) {
      run_batch({phase, epoch, i}, 0, totals);
    }
    totals = finish_phase(totals);
    if (ranks_ > 1) share_outcomes();
    Metrics metrics = compute_metrics(replica_.objective(), outcomes_);
    metrics[kLoss] = totals.mean_loss();
    return metrics;
  }

  void diagnose_test() {
    const Objective& objective = replica_.objective();
    const std::vector<float> offsets = calibration(objective, replica_.facts().class_shares);
    hooks_->on_diagnosed(
        diagnose(*config_, *job_, objective, replica_.facts(),
                 {Phase::kTest, outcomes_, offsets, ranking_ ? &*ranking_ : nullptr}));
  }

  /// Of the split that has just been evaluated, whose outcomes it uses up.
  void measure_baseline_once(Phase phase) {
    if (rank_ != 0 || std::exchange(baseline_phase_, phase) == phase) return;
    baseline_ = measure_baseline(replica_.objective(), outcomes_,
                                 replica_.facts().baseline_prediction, selected_);
    if (ranking_) ranking_->add_baselines(split_of(phase), selected_, baseline_);
  }

  void warn_of_no_gain(const Metrics& figures) const {
    const Metric judged = baseline_.judged;
    hooks_->on_warning(fmt::format(
        "the model does not beat the baseline, {}, by more than luck explains: its {} {} is "
        "{:.4g}, and the baseline's {:.4g}. "
        "Do not rely on it. It needs features or edges that bear on what it is to predict, more "
        "labels, or longer training.",
        baseline_.name(*replica_.objective().task),
        baseline_phase_ == Phase::kTest ? "test" : "validation", kMetricNames.at(judged),
        figures.at(judged).value_or(0), baseline_.metrics.at(judged).value_or(0)));
  }

  /// Each trainer has zeros in place of the others'.
  void share_outcomes() {
    constexpr std::size_t kAtOnce = 1 << 15;
    std::vector<double> values;
    for (std::span rest(outcomes_); !rest.empty(); rest = rest.subspan(values.size() / 2)) {
      values.clear();
      for (const Outcome& outcome : rest.first(std::min(kAtOnce, rest.size())))
        values.insert(values.end(), {outcome.prediction, outcome.label});
      meter_->waiting([&] { collective_->sum(values); });
      for (std::size_t i = 0; i < values.size(); i += 2)
        rest[i / 2] = {static_cast<float>(values[i]), static_cast<float>(values[i + 1])};
    }
  }

  void run_batch(const BatchKey& key, double weight, Totals& totals) {
    meter_->update([&](WorkerStats& stats) {
      stats.phase = key.phase;
      stats.done_batches = whole_schedule_.ticket(key);
    });
    feed(key, weight);
    add_scores(kBatchesInFlight - 1, totals);
  }

  ReadLease acquire(Ticket ticket) {
    const Stopwatch watch;
    std::optional<ReadLease> lease =
        meter_->waiting([&] { return queue_.acquire(ticket, local_rank_); });
    if (!lease) fail(Kind::kCancelled, "the job was stopped");
    meter_->add_time(kWait, watch.seconds());
    return std::move(*lease);
  }

  /// The slot is released on return, before any wait that the other trainers could prolong.
  void feed(const BatchKey& key, double weight) {
    const ReadLease lease = acquire(schedule_.ticket(key) - skipped_);
    const Batch batch = read_batch(lease.bytes());
    if (key.evaluates()) {
      learner().evaluate(batch);
    } else {
      learner().learn(batch, weight);
    }
    meter_->update([&](WorkerStats& stats) {
      stats.count(batch);
      stats.feature_bytes += replica_.feature_bytes(batch);
    });
  }

  /// On a GPU a batch's score comes one batch late, so that the GPU always has work queued.
  void add_scores(std::size_t running, Totals& totals) {
    for (const BatchScore& score : learner().take_scores(running)) {
      if (!std::isfinite(score.loss)) diverged();
      if (!score.outcomes.empty())
        std::ranges::copy(score.outcomes, &outcomes_.at(score.key.index * config_->batch_size *
                                                        replica_.objective().targets_each()));
      const auto seeds = static_cast<double>(score.seeds);
      totals.loss += score.loss;
      totals.correct += static_cast<double>(score.correct);
      totals.seeds += seeds;
      meter_->update([&](WorkerStats& stats) {
        stats.cache_hits += score.cache_hits;
        stats.cache_misses += score.cache_misses;
        stats.moved_bytes += score.moved_bytes;
        stats.seconds[kGather] += score.gather_seconds;
        stats.seconds[kForward] += score.forward_seconds;
        stats.seconds[kBackward] += score.backward_seconds;
        if (stats.phase == Phase::kTrain) stats.loss = score.loss / seeds;
      });
    }
  }

  /// Waits for the last scores, and returns the totals of all the trainers.
  Totals finish_phase(Totals mine) {
    add_scores(0, mine);
    const Stopwatch watch;
    std::array values{mine.loss, mine.correct, mine.seeds};
    meter_->waiting([&] { collective_->sum(values); });
    meter_->add_time(kReduce, watch.seconds());
    return {values[0], values[1], values[2]};
  }

  /// A loss may start high, as with sums over many neighbours, if it then comes down.
  bool has_blown_up(const EpochReport& report) const {
    if (config_->revision < 2 || replica_.facts().card.contains("random")) return false;
    const double loss = report.train_loss;
    const double high = 100 * chance_loss(replica_.objective());
    const bool has_risen = std::ranges::any_of(
        state_.history, [&](const EpochReport& earlier) { return loss > 10 * earlier.train_loss; });
    const bool ends_high = trained_ && report.valid[kLoss].value_or(loss) > high;
    return loss > 10'000 * high || (loss > high && (has_risen || ends_high));
  }

  [[noreturn]] void blown_up(const EpochReport& report) {
    diverged_ = true;
    fail(Kind::kFailed,
         "training diverged: the loss of epoch {} is {:.3g}, where a guess gets about {:.2g}.\n"
         "Lower --lr (now {}), or scale the features to about unit size, in a new run.",
         report.epoch, report.train_loss, chance_loss(replica_.objective()),
         config_->learning_rate);
  }

  [[noreturn]] void diverged() {
    diverged_ = true;
    fail(Kind::kFailed,
         "training diverged: after step {} the model no longer gives finite numbers.\n"
         "Lower --lr (now {}), or scale the features to about unit size, in a new run.",
         state_.steps, config_->learning_rate);
  }

  bool keep(const Metrics& valid) {
    if (!replica_.keep_weights()) return false;
    state_.kept = {.epoch = schedule_.epoch_after(state_.steps) + 1,
                   .steps = state_.steps,
                   .valid = valid,
                   .link_score = link_score_};
    return true;
  }

  void save() {
    if (rank_ != 0 || !hooks_->on_saved || !state_.kept || state_.kept->steps == saved_steps_)
      return;
    SavedModel kept = *state_.kept;
    kept.baseline = baseline_;
    replica_.save(kept.link_score, /*refitted=*/false);
    saved_steps_ = kept.steps;
    since_save_.lap();
    hooks_->on_saved(kept);
  }

  void await_sums() {
    meter_->waiting([&] { collective_->await_sums(); });
  }

  void checkpoint_if_due() {
    if (local_rank_ != 0 || config_->keep_checkpoints == 0) return;
    if (state_.steps < schedule_.total_steps() && !checkpointer_.due(state_.steps)) return;
    await_sums();
    write_checkpoint();
  }

  /// It takes no collective, so it can follow a peer's death. In mid-epoch, the other trainers'
  /// totals are therefore estimated from this one's. They decide no weight.
  void write_checkpoint() {
    if (config_->keep_checkpoints == 0 || state_.steps <= checkpointed_steps_) return;
    job_->check_unchanged();
    const Stopwatch watch;
    Checkpoint checkpoint = state_;
    std::erase_if(checkpoint.history,
                  [&](const EpochReport& epoch) { return epoch.steps >= state_.steps; });
    const std::uint64_t seeds =
        std::min(splits_[kTrainSplit], schedule_.steps_into_epoch(state_.steps) *
                                           config_->batches_per_step * config_->batch_size);
    Totals& totals = checkpoint.epoch_so_far;
    if (totals.seeds > 0) totals = totals.times(static_cast<double>(seeds) / totals.seeds);
    learner().read_arrays([&](LearnerArrays arrays) {
      if (!embeddings().add_arrays(arrays) ||
          !checkpointer_.write(checkpoint, arrays, hooks_->on_warning))
        return;
      checkpointed_steps_ = checkpoint.steps;
      hooks_->on_checkpoint(checkpoint.steps, watch.seconds());
    });
  }

  const JobConfig* config_;
  const SharedJob* job_;
  const TrainerHooks* hooks_;
  Meter* meter_;
  int local_rank_;
  int rank_;  ///< Among the trainers of all hosts.
  int ranks_;
  /// A GPU runs behind its host, so a stop can cut short a sum that later updates were queued
  /// after. The weights to save must then come from before it.
  bool snapshots_;
  SplitSizes splits_;
  Metric selected_;
  Schedule schedule_;
  Schedule whole_schedule_;
  std::vector<int> dealt_;
  Mapping queue_memory_;
  BatchQueue queue_;
  std::unique_ptr<Collective> collective_;
  Replica replica_;
  Checkpointer checkpointer_;
  Checkpoint state_;  ///< As of the last whole step, with only this trainer's totals in mid-epoch.
  std::uint64_t steps_begun_ = 0;  ///< By this process.
  std::uint64_t checkpointed_steps_ = 0;
  std::uint64_t sound_steps_ = 0;  ///< Those behind the latest snapshot that is known to be right.
  /// The last step is past. What follows it belongs in no checkpoint, since a job may resume to
  /// train for longer.
  bool trained_ = false;
  std::uint64_t skipped_ = 0;      ///< The batches that stopping early has left out.
  std::vector<Outcome> outcomes_;  ///< Of the split that is being evaluated.
  Baseline baseline_;              ///< Of the last split that was.
  Phase baseline_phase_ = Phase::kTrain;
  std::uint64_t saved_steps_ = 0;
  Stopwatch since_save_;
  bool diverged_ = false;
  bool torn_ = false;  ///< The embeddings may have a part of a step that the weights lack.
  std::optional<LinkRanking> ranking_;
  LinkScore link_score_ = first_link_score(*config_);
};

}  // namespace

void run_trainer(const JobConfig& config, const SharedJob& job, const WorkerPlacement& placement,
                 Meter& meter, const TrainerHooks& hooks) {
  Trainer trainer(config, job, placement, meter, hooks);
  try {
    trainer.run();
  } catch (...) {
    const Error first = current_error();
    try {
      if (first.kind() != Kind::kCancelled) hooks.on_failure(first);
      trainer.save_after_stop();
    } catch (...) {
      const std::string second = current_error().what();
      if (second != first.what()) hooks.on_warning("the latest weights were not saved: " + second);
    }
    throw;
  }
}

}  // namespace millrace

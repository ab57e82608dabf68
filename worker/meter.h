#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "engine/sampling/batch.h"

namespace millrace {

/// What a worker can be spending its time on.
enum Stage : std::uint8_t { kWait, kSample, kGather, kForward, kBackward, kReduce, kUpdate };
constexpr std::array<std::string_view, 7> kStageNames{"wait",     "sample", "gather", "forward",
                                                      "backward", "reduce", "update"};

/// What one worker has done so far.
struct WorkerStats {
  std::uint64_t batches = 0;  ///< In every phase, as are the next three.
  std::uint64_t seeds = 0;
  std::uint64_t edges = 0;
  std::uint64_t feature_bytes = 0;
  std::uint64_t train_batches = 0;
  std::uint64_t train_edges = 0;
  std::array<double, kStageNames.size()> seconds{};
  std::uint64_t gpu_bytes = 0;  ///< Allocated on its GPU.
  bool waiting = false;         ///< For the queue, the other trainers or its GPU.
  std::uint64_t turns = 0;      ///< The times that it began or ended a wait.

  // Trainers only.
  std::uint64_t cache_hits = 0;  ///< These three are sums of BatchScore's.
  std::uint64_t cache_misses = 0;
  std::uint64_t moved_bytes = 0;
  Phase phase = Phase::kTrain;
  std::uint64_t epoch = 0;         ///< The last one begun, from 1.
  std::uint64_t steps = 0;         ///< Since the job began.
  std::uint64_t done_batches = 0;  ///< Likewise, of all the trainers.
  std::uint64_t timed_steps = 0;   ///< Those that this process took.
  double step_seconds = 0;         ///< Wall time inside them, waiting included.
  double loss = 0;                 ///< The mean over the last training batch.

  void count(const Batch& batch) {
    const std::uint64_t sampled = batch.edges();
    ++batches;
    seeds += batch.seeds().size();
    edges += sampled;
    if (batch.key.phase == Phase::kTrain) {
      ++train_batches;
      train_edges += sampled;
    }
  }
};

/// A WorkerStats that the worker's loop updates and other threads read.
class Meter {
 public:
  template <class Change>
  void update(const Change& change) {
    const std::scoped_lock lock(mutex_);
    change(stats_);
  }

  void add_time(Stage stage, double seconds) {
    update([&](WorkerStats& stats) { stats.seconds.at(stage) += seconds; });
  }

  /// Returns what `wait` does. Meanwhile a lack of progress is not this worker's fault.
  template <class Wait>
  auto waiting(const Wait& wait) {
    const auto turn = [](Meter* meter) {
      meter->update([](WorkerStats& stats) { stats.waiting = ++stats.turns % 2 == 1; });
    };
    turn(this);
    const std::unique_ptr<Meter, decltype(turn)> turn_back(this, turn);
    return wait();
  }

  WorkerStats read() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  mutable std::mutex mutex_;
  WorkerStats stats_;
};

/// The median seconds of `run(i)`, after two calls to warm up: of twelve, or of as few as three if
/// they take over a second.
template <class Run>
double median_seconds(const Run& run) {
  constexpr std::uint64_t kWarmUp = 2;
  for (std::uint64_t i = 0; i < kWarmUp; ++i) run(i);
  const Stopwatch whole;
  std::vector<double> times;
  while (times.size() < 3 || (times.size() < 12 && whole.seconds() < 1)) {
    const Stopwatch watch;
    run(kWarmUp + times.size());
    times.push_back(watch.seconds());
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

}  // namespace millrace

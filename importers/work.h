#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <stop_token>
#include <string>

namespace millrace::importers {

/// How far the work has come. Any thread may read or advance it.
class Progress {
 public:
  struct State {
    std::string stage;
    double share = 0;  ///< Of that stage, from 0 to 1.
  };

  void begin(std::string stage, std::uint64_t total = 0);

  /// Starts the stage's count again, in whatever unit suits the one who advances it.
  void expect(std::uint64_t total);
  void advance(std::uint64_t amount) { done_ += amount; }
  State state() const;

 private:
  mutable std::mutex mutex_;
  std::string stage_;
  std::atomic<std::uint64_t> done_ = 0;
  std::atomic<std::uint64_t> total_ = 0;
};

/// What an import may use.
struct Work {
  Progress* progress = nullptr;
  std::stop_token stop;
  int threads = 1;
  std::uint64_t memory = 0;  ///< For buffers, beyond what the program and its threads need anyway.
};

/// Divides `memory_limit` between the program, threads and buffers. Refuses one that is too low.
Work plan_work(std::uint64_t memory_limit, Progress& progress, std::stop_token stop);

/// Runs an action once every earlier piece has run its own, or has ended. For use once a piece.
using InTurn = std::function<void(const std::function<void()>&)>;

/// Works through a sequence of pieces on `work.threads` threads, numbered from 0. Each calls
/// `take`, one thread at a time, until it returns false, and `process` on what it took. If pieces
/// throw, the earliest one's exception is rethrown, so the first fault in a file is the one
/// reported.
void run_pipeline(const Work& work, const std::function<bool(int thread)>& take,
                  const std::function<void(int thread, const InTurn&)>& process);

}  // namespace millrace::importers

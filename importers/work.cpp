#include "importers/work.h"

#include <algorithm>
#include <condition_variable>
#include <exception>
#include <set>
#include <thread>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/host.h"
#include "base/parallel.h"
#include "base/text.h"

namespace millrace::importers {
namespace {

// With room to spare: the program and its libraries, and a thread's block of a file and its cells.
constexpr std::uint64_t kProgramBytes = 64 * kMiB;
constexpr std::uint64_t kThreadBytes = 16 * kMiB;
constexpr std::uint64_t kLeastLimit = 128'000'000;

class OrderedGate {
 public:
  void wait_for(std::uint64_t piece) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return next_ == piece; });
  }

  void end(std::uint64_t piece) {
    const std::scoped_lock lock(mutex_);
    if (piece >= next_) ended_.insert(piece);
    while (ended_.erase(next_) > 0) ++next_;
    changed_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::uint64_t next_ = 0;
  std::set<std::uint64_t> ended_;
};

}  // namespace

void Progress::begin(std::string stage, std::uint64_t total) {
  const std::scoped_lock lock(mutex_);
  stage_ = std::move(stage);
  expect(total);
}

void Progress::expect(std::uint64_t total) {
  done_ = 0;
  total_ = total;
}

Progress::State Progress::state() const {
  const std::scoped_lock lock(mutex_);
  const auto total = static_cast<double>(total_);
  return {stage_, total == 0 ? 0 : std::min(1.0, static_cast<double>(done_) / total)};
}

Work plan_work(std::uint64_t memory_limit, Progress& progress, std::stop_token stop) {
  if (memory_limit < kLeastLimit) {
    fail(Kind::kInvalid, "--memory-limit is {}, and must be at least 128M.",
         human_bytes(memory_limit));
  }
  // A limit above what the host has is no reason to be killed for using it.
  const std::uint64_t limit =
      std::max(kLeastLimit, std::min(memory_limit, available_memory().bytes / 4 * 3));
  const std::uint64_t cores = std::min(available_cores(), kMostThreads);
  const std::uint64_t threads = std::min(cores, (limit - kProgramBytes) / 2 / kThreadBytes);
  return {&progress, std::move(stop), static_cast<int>(threads),
          limit - kProgramBytes - threads * kThreadBytes};
}

void run_pipeline(const Work& work, const std::function<bool(int)>& take,
                  const std::function<void(int, const InTurn&)>& process) {
  std::mutex mutex;
  std::uint64_t taken = 0;
  bool over = false;
  std::uint64_t failed_at = UINT64_MAX;
  std::exception_ptr failure;
  OrderedGate turns;

  const auto run = [&](int thread) {
    for (std::unique_lock lock(mutex); !over;) {
      const std::uint64_t piece = taken++;
      try {
        check_stop(work.stop);
        over = !take(thread);
        if (over) return;
        lock.unlock();
        process(thread, [&](const std::function<void()>& action) {
          turns.wait_for(piece);
          action();
          turns.end(piece);
        });
        turns.end(piece);
        lock.lock();
      } catch (...) {
        turns.end(piece);
        if (!lock.owns_lock()) lock.lock();
        over = true;
        if (piece < failed_at) {
          failed_at = piece;
          failure = std::current_exception();
        }
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int thread = 1; thread < work.threads; ++thread) helpers.emplace_back(run, thread);
    run(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace millrace::importers

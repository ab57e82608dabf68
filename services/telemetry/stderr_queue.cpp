#include "services/telemetry/stderr_queue.h"

#include <unistd.h>

#include <cerrno>
#include <condition_variable>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <mutex>
#include <thread>

#include "base/arithmetic.h"

namespace millrace {
namespace {

/// spdlog's own queue would wait for its thread at exit, for ever.
class StderrQueue {
 public:
  StderrQueue() {
    // The thread must leave signals to whoever watches for them.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread([this] { keep_writing(); }).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }

  bool add(std::string text) {
    const std::scoped_lock lock(mutex_);
    if (bytes_ > kMiB) return false;
    bytes_ += lines_.emplace_back(std::move(text)).size();
    changed_.notify_all();
    return true;
  }

  void drain() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, std::chrono::seconds(1), [&] { return lines_.empty(); });
  }

 private:
  [[noreturn]] void keep_writing() {
    for (std::unique_lock lock(mutex_);;) {
      changed_.wait(lock, [&] { return !lines_.empty(); });
      std::string_view rest = lines_.front();
      lock.unlock();
      for (ssize_t put = 0; !rest.empty() && (put >= 0 || errno == EINTR);) {
        put = write(STDERR_FILENO, rest.data(), rest.size());
        if (put > 0) rest.remove_prefix(put);
      }
      lock.lock();
      bytes_ -= lines_.front().size();
      lines_.pop_front();
      changed_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> lines_;
  std::uint64_t bytes_ = 0;
};

}  // namespace

bool queue_for_stderr(std::string text) {
  // Never destroyed, since its thread may be held in a write to the end.
  static auto* const queue = new StderrQueue();
  [[maybe_unused]] static const int drains = std::atexit([] { queue->drain(); });
  return queue->add(std::move(text));
}

}  // namespace millrace

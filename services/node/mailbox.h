#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "base/clock.h"

namespace millrace {

/// Carries work from any thread to the one that runs it, such as the node agent's main thread,
/// which alone touches the agent's state.
class Mailbox {
 public:
  void post(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    if (closed_) return;
    pending_.push_back(std::move(work));
    posted_.notify_one();
  }

  void wake() {
    post([] {});
  }

  /// Returns once all that was posted before has been run or dropped.
  void flush() {
    auto reached = std::make_shared<std::promise<void>>();
    const std::future<void> done = reached->get_future();
    post([reached = std::move(reached)] { reached->set_value(); });
    done.wait();
  }

  /// Waits until there is work or `deadline` passes, and runs what there is, in order.
  void run(Deadline deadline) {
    std::unique_lock lock(mutex_);
    posted_.wait_until(lock, deadline, [&] { return !pending_.empty(); });
    const auto batch = std::exchange(pending_, {});
    lock.unlock();
    for (const auto& work : batch) work();
  }

  /// Drops what is pending and all that is posted from now on.
  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    pending_.clear();
  }

 private:
  std::mutex mutex_;
  std::condition_variable posted_;
  std::vector<std::function<void()>> pending_;
  bool closed_ = false;
};

}  // namespace millrace

#pragma once

#include <functional>
#include <future>
#include <thread>
#include <utility>

namespace millrace {

/// Slow work on a thread of its own, for a main thread that must not wait. Destroying it stops the
/// work and waits for that.
template <class Result>
class BackgroundTask {
 public:
  /// The last result must have been taken. `wake` is called, on that thread, once this one is
  /// ready.
  void start(std::function<Result(const std::stop_token&)> work, std::function<void()> wake) {
    std::packaged_task<Result(const std::stop_token&)> task(std::move(work));
    std::future<Result> result = task.get_future();
    thread_ = std::jthread(
        [task = std::move(task), wake = std::move(wake)](const std::stop_token& stop) mutable {
          task(stop);
          wake();
        });
    result_ = std::move(result);
  }

  /// From its start until its result is taken.
  bool pending() const { return result_.valid(); }
  bool ready() const {
    return pending() && result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  }

  /// Returns what the work did, or throws it.
  Result take() { return result_.get(); }

  void request_stop() { thread_.request_stop(); }

 private:
  std::future<Result> result_;
  std::jthread thread_;
};

}  // namespace millrace

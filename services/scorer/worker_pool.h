#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <numeric>
#include <optional>
#include <vector>

#include "base/error.h"

namespace millrace {

/// Hands out the workers' numbers to the threads that have requests, first come first served.
class WorkerPool {
 public:
  /// Holds a worker. Throws Error{Kind::kNoRoom} at once if too many wait for one.
  class Lease {
   public:
    explicit Lease(WorkerPool& pool) : pool_(&pool), worker_(pool.take()) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { pool_->give_back(worker_); }

    std::size_t worker() const { return worker_; }

   private:
    WorkerPool* pool_;
    std::size_t worker_;
  };

  WorkerPool(std::size_t workers, std::size_t most_waiting)
      : free_(workers), most_waiting_(most_waiting) {
    std::iota(free_.rbegin(), free_.rend(), 0);
  }

  std::size_t waiting() const {
    const std::scoped_lock lock(mutex_);
    return waiters_.size();
  }

 private:
  struct Waiter {
    std::condition_variable woken;
    std::optional<std::size_t> worker;
  };

  std::size_t take() {
    std::unique_lock lock(mutex_);
    if (!free_.empty()) {
      const std::size_t worker = free_.back();  // The last one in use has the warmest cache.
      free_.pop_back();
      return worker;
    }
    if (waiters_.size() >= most_waiting_)
      fail(Kind::kNoRoom, "the server is busy: {} requests wait. Try again, or add replicas.",
           waiters_.size());
    Waiter own;
    waiters_.push_back(&own);
    while (!own.worker) own.woken.wait(lock);
    return *own.worker;
  }

  void give_back(std::size_t worker) {
    const std::scoped_lock lock(mutex_);
    if (waiters_.empty()) {
      free_.push_back(worker);
      return;
    }
    waiters_.front()->worker = worker;
    waiters_.front()->woken.notify_one();
    waiters_.pop_front();
  }

  mutable std::mutex mutex_;
  std::vector<std::size_t> free_;
  std::deque<Waiter*> waiters_;
  std::size_t most_waiting_;
};

}  // namespace millrace

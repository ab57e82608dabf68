#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

namespace millrace {

/// A counter in shared memory that processes can sleep on. Unlike a mutex or a condition variable
/// it has no holder, so a process killed while using it leaves nothing to repair.
///
/// To wait for a condition: take `read()`, test the condition, then `wait()` with that reading.
class Futex {
 public:
  std::uint32_t read() const { return count_.load(); }

  /// Sleeps until `notify_all` has been called since `reading`, or for `longest`. May wake early.
  void wait(std::uint32_t reading, std::chrono::nanoseconds longest);

  void notify_all();

 private:
  std::atomic<std::uint32_t> count_ = 0;
};

}  // namespace millrace

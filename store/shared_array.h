#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <stop_token>

#include "base/file.h"
#include "engine/dataset/contents.h"

namespace millrace {

/// One of a dataset's arrays, which the first job to want it loads for all the others.
class SharedArray {
 public:
  struct Contents {
    UniqueFd fd;
    std::uint64_t bytes = 0;  ///< 0 for a mapped file.
    LoadedSplits splits;      ///< Of the array that holds them.
    std::string digest = {};  ///< Empty for a mapped file.
  };

  /// Calls `load` unless another call has, and waits for one that is doing so. If that one throws,
  /// the next tries in its place, so one job's cancellation fails no other.
  const Contents& get(const std::stop_token& stop, const std::function<Contents()>& load);

  /// 0 until it is loaded.
  std::uint64_t bytes() const { return state_ == State::kLoaded ? contents_.bytes : 0; }

 private:
  enum class State : std::uint8_t { kEmpty, kLoading, kLoaded };

  void set(State state);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::atomic<State> state_ = State::kEmpty;
  Contents contents_;
};

}  // namespace millrace

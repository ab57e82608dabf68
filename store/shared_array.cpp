#include "store/shared_array.h"

#include "base/error.h"

namespace millrace {

const SharedArray::Contents& SharedArray::get(const std::stop_token& stop,
                                              const std::function<Contents()>& load) {
  {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return state_ != State::kLoading; }))
      fail(Kind::kCancelled, "interrupted");
    if (state_ == State::kLoaded) return contents_;
    state_ = State::kLoading;
  }
  try {
    contents_ = load();
  } catch (...) {
    set(State::kEmpty);
    throw;
  }
  set(State::kLoaded);
  return contents_;
}

void SharedArray::set(State state) {
  const std::scoped_lock lock(mutex_);
  state_ = state;
  changed_.notify_all();
}

}  // namespace millrace

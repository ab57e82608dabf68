#pragma once

#include <csignal>
#include <functional>
#include <thread>
#include <vector>

namespace millrace {

/// Holds these signals back from this thread and from the threads that it starts from now on.
sigset_t block_signals(const std::vector<int>& signals);

/// Turns signals into calls on a thread of its own, where any code may run. Construct it, or call
/// `block_signals`, before any other thread starts.
class SignalWatcher {
 public:
  SignalWatcher(const std::vector<int>& signals, std::function<void(int)> handle);
  SignalWatcher(const SignalWatcher&) = delete;
  SignalWatcher& operator=(const SignalWatcher&) = delete;
  ~SignalWatcher();

 private:
  int wake_signal_;
  std::jthread thread_;
};

/// SIGTERM, with SIGINT and SIGHUP unless the parent (nohup, say) arranged to ignore them.
std::vector<int> stop_signals();

}  // namespace millrace

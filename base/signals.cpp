#include "base/signals.h"

#include <pthread.h>

#include <utility>

namespace millrace {

sigset_t block_signals(const std::vector<int>& signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return set;
}

SignalWatcher::SignalWatcher(const std::vector<int>& signals, std::function<void(int)> handle)
    : wake_signal_(signals.at(0)) {
  const sigset_t set = block_signals(signals);
  thread_ = std::jthread([set, handle = std::move(handle)](const std::stop_token& stop) {
    for (int signal = 0; sigwait(&set, &signal) == 0 && !stop.stop_requested();) handle(signal);
  });
}

SignalWatcher::~SignalWatcher() {
  thread_.request_stop();
  pthread_kill(thread_.native_handle(), wake_signal_);
}

std::vector<int> stop_signals() {
  std::vector<int> signals{SIGTERM};
  for (const int signal : {SIGINT, SIGHUP}) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    if (action.sa_handler != SIG_IGN) signals.push_back(signal);
  }
  return signals;
}

}  // namespace millrace

#pragma once

#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "loader/segments.h"

namespace millrace {

/// Keeps one copy of some segments for all the loaders that one user runs on a host.
///
/// Their key names an abstract socket. The first to bind it loads them, and the others connect and
/// get their descriptors. Each also gets the listening socket and answers on it, so the name lasts
/// exactly as long as the memory.
class HostShare {
 public:
  HostShare();

  /// Adds the segments of that key to `all`. It calls `load` unless another process has, and waits
  /// for one that is doing so.
  void get(const std::string& key, Segments& all, const std::function<void(Segments&)>& load);

 private:
  struct Offer {
    UniqueFd listener;
    std::string names;       ///< A line for each segment.
    std::vector<int> files;  ///< Theirs, and then the listener. `all` keeps them open.
  };

  void offer(UniqueFd listener, const Segments& some, Segments& all);
  void answer(const std::stop_token& stop);

  std::mutex mutex_;
  std::list<Offer> offers_;
  std::jthread thread_;
};

}  // namespace millrace

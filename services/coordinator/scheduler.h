#pragma once

#include <thread>

#include "services/coordinator/cluster.h"

namespace millrace {

/// Starts queued jobs, on a thread of its own, for as long as it lives.
///
/// It goes through the queue in order. A job that does not fit beside the running ones closes the
/// node agents that it waits for to every later job, so small jobs cannot starve a large one. A job
/// that waits for something else, such as an agent that has left, holds nobody up.
class Scheduler {
 public:
  Scheduler(Cluster& cluster, JobTable& jobs);

 private:
  std::jthread thread_;
};

}  // namespace millrace

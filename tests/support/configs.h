#pragma once

#include "job/config.h"

namespace millrace {

/// A job that has been placed, with the least of everything.
inline JobConfig least_config() {
  JobConfig config;
  config.fanout = {};
  config.batch_size = config.hidden = config.epochs = config.batches_per_step = config.queue_slots =
      1;
  config.samplers = config.trainers = config.threads = 1;
  config.learning_rate = config.dropout = 0;
  config.keep_checkpoints = 0;
  return config;
}

}  // namespace millrace

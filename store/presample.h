#pragma once

#include <functional>

#include <stop_token>

#include "engine/dataset/shape.h"
#include "job/config.h"
#include "store/examples.h"

namespace millrace {

/// Samples the job's pre-sampling epochs, which are like its training epochs with other random
/// numbers, and shows each batch to `visit`, on up to `threads` threads at once.
void presample(const JobConfig& config, const DatasetShape& shape, const Examples& examples,
               int threads, const std::stop_token& stop,
               const std::function<void(const Batch&)>& visit);

}  // namespace millrace

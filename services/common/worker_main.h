#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "millrace/v1/job.pb.h"
#include "worker/job_config.h"
#include "worker/meter.h"
#include "worker/shared_job.h"

namespace millrace {

enum class Role : std::uint8_t { kSampler, kTrainer };

constexpr const char* name_of(Role role) {
  return role == Role::kSampler ? "sampler" : "trainer";
}

/// What a worker's loop is given, once its node has told it what to do.
struct WorkerContext {
  JobConfig config;
  SharedJob job;
  int rank = 0;
  Meter meter;
  std::function<void(const v1::JobEvent&)> report;
  std::function<std::vector<std::string>(const std::string&)> allgather;
};

/// The whole of a worker's process. It attaches to the node named on the command line, serves
/// metrics, reports progress ten times a second while `loop` runs, and passes on what that throws.
[[noreturn]] void worker_main(Role role, std::span<char*> arguments,
                              const std::function<void(WorkerContext&)>& loop);

}  // namespace millrace

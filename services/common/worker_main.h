#pragma once

#include <csignal>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "millrace/v1/node_service.pb.h"
#include "worker/job_config.h"
#include "worker/meter.h"
#include "worker/shared_job.h"

namespace millrace {

enum class Role : std::uint8_t { kSampler, kTrainer };

constexpr const char* name_of(Role role) {
  return role == Role::kSampler ? "sampler" : "trainer";
}

/// Tells a sampler to end after its next batch.
constexpr int kRetireSignal = SIGUSR1;

/// What a worker's loop is given, once its node has told it what to do.
struct WorkerContext {
  JobConfig config;
  SharedJob job;
  Seat seat;
  Meter meter;
  std::stop_token retire;
  Warn warn;
  std::function<void(const v1::JobEvent&)> report;
  std::function<std::vector<std::string>(const std::string&)> allgather;
};

/// What a role does, and how it times that for a placement.
struct Duties {
  std::function<void(WorkerContext&)> loop;
  std::function<v1::Timings(WorkerContext&)> trial;
};

/// The whole of a worker's process. It attaches to the node named on the command line, serves
/// metrics, reports progress ten times a second while its loop runs, and passes on what that
/// throws.
[[noreturn]] void worker_main(Role role, std::span<char*> arguments, const Duties& duties);

}  // namespace millrace

#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "job/config.h"
#include "millrace/v1/worker_service.pb.h"
#include "store/shared_job.h"
#include "worker/meter.h"

namespace millrace {

enum class Role : std::uint8_t { kSampler, kTrainer, kPredictor };

constexpr const char* name_of(Role role) {
  return std::array{"sampler", "trainer", "predictor"}.at(static_cast<std::size_t>(role));
}

/// Tells a sampler to end after its next batch.
constexpr int kRetireSignal = SIGUSR1;

/// What a worker's loop is given, once its node agent has told it what to do.
struct WorkerContext {
  v1::Assignment assignment;
  JobConfig config;
  SharedJob job;
  WorkerPlacement placement;
  Meter meter;
  std::stop_token retire;
  Warn warn;
  std::function<void(const v1::JobEvent&)> report;
  std::function<void(const std::string& json)> report_diagnostics;
  /// For an error that must be known before the loop has ended with it.
  std::function<void(const Error&)> report_failure;
  std::function<std::vector<std::string>(const std::string&)> allgather;
};

/// What a role does, and how it times that for a placement.
struct WorkerHooks {
  std::function<void(WorkerContext&)> loop;
  std::function<v1::Timings(WorkerContext&)> trial;
  /// For a role whose work its meter does not count. Any thread may call it.
  std::function<v1::Progress()> progress = {};
};

/// The whole of a worker's process. It attaches to the agent named on the command line, serves
/// metrics, reports progress ten times a second while its loop runs, and passes on what that
/// throws.
[[noreturn]] void worker_main(Role role, std::span<char*> arguments, const WorkerHooks& hooks);

}  // namespace millrace

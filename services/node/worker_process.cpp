#include "services/node/worker_process.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/text.h"
#include "services/api/messages.h"
#include "services/api/plain_text.h"

namespace millrace {

std::string WorkerProcess::name() const {
  return fmt::format("{} {}{} (pid {})", name_of(role), placement.rank,
                     placement.device.is_gpu() ? " on " + name_of(placement.device) : "",
                     process.pid());
}

void WorkerProcess::on_progress(const v1::AttachRequest& message) {
  progress = message.progress();
  heard_ = true;
  waiting_ = message.waiting();
  turns_ = message.turns();
}

void WorkerProcess::watch(double stall_seconds) {
  constexpr double kFrozenSeconds = 10;
  constexpr double kQuietSeconds = 0.5;
  // Loading libraries and filling a GPU's cache take longer than a batch.
  constexpr double kStartingFactor = 10;
  const double silent = liveness_.poll(std::exchange(heard_, false));
  const double stalled = stall_.poll(std::exchange(watched_turns_, turns_) != turns_ || waiting_);
  // One that has fallen silent may be frozen, whatever it last reported.
  if (silent > kQuietSeconds) waiting_ = false;
  const bool started = progress.samplers().batches() + progress.trainers().batches() > 0 ||
                       progress.stage_share() > 0;
  if (silent > std::min(kFrozenSeconds, stall_seconds)) {
    terminate(
        make_fault(fmt::format("{} hung: it did not run for {}.", name(), human_seconds(silent))));
  } else if (stalled - silent > stall_seconds * (started ? 1 : kStartingFactor)) {
    terminate(
        make_fault(fmt::format("{} hung: it made no progress for {}. If a batch can take that "
                               "long, raise --stall-seconds.",
                               name(), human_seconds(stalled)),
                   v1::Fault::CAUSE_OWN));
  }
}

void WorkerProcess::terminate(const v1::Fault& reason) {
  if (!termination_) termination_ = reason;
  process.signal(SIGKILL);
}

v1::Fault WorkerProcess::fault(const ExitStatus& status) const {
  if (termination_) return *termination_;
  const std::string death = fmt::format("{} {}.", name(), liveness_.describe(status));
  if (status.signal == SIGBUS)
    fail(Kind::kFailed,
         "{}\nA dataset file was cut short while it was in use, or its disk cannot be read.",
         death);
  if (liveness_.killed_for_memory(status)) {
    return make_fault(death + "\nFree some, or give --memory-limit so that the job takes less.",
                      v1::Fault::CAUSE_OWN);
  }
  const bool sent = status.signal == SIGKILL || status.signal == SIGTERM;
  return make_fault(death, sent ? v1::Fault::CAUSE_UNSPECIFIED : v1::Fault::CAUSE_OWN);
}

/// One read empties the pipe. A line that goes on for too long is passed on in pieces.
void WorkerProcess::read_output(const std::function<void(const std::string&)>& on_line) {
  constexpr std::size_t kLongestLine = 1000;
  if (output.get() < 0) return;
  std::array<char, 64 * kKiB> bytes;
  const ssize_t got = read(output.get(), bytes.data(), bytes.size());
  std::string& text = unfinished_line_;
  if (got > 0) text.append(bytes.data(), got);
  if (reaped) output = {};
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::size_t end = std::min(rest.find('\n'), kLongestLine);
    if (end > rest.size() && !reaped) break;
    const std::string_view line = rest.substr(0, end);
    if (!line.empty())
      on_line(
          fmt::format("{} {}: {}", name_of(role), placement.rank, plain_text(line, kLongestLine)));
    rest.remove_prefix(line.size() + (rest.substr(line.size()).starts_with('\n') ? 1 : 0));
  }
  text.erase(0, text.size() - rest.size());
}

}  // namespace millrace

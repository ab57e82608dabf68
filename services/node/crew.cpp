#include "services/node/crew.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "services/common/messages.h"
#include "services/common/plain_text.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

std::string likely_cause(const ExitStatus& status) {
  if (status.signal == SIGKILL) {
    return "\nIf nobody killed it, the kernel did, for lack of memory: dmesg will say.";
  }
  if (status.signal == SIGBUS) return "\nA mapped dataset file was cut short or cannot be read.";
  return "";
}

}  // namespace

std::string CrewMember::name() const {
  return fmt::format("{} {}{} (pid {})", name_of(role), seat.rank,
                     seat.device.is_gpu() ? " on " + name_of(seat.device) : "", process.pid());
}

void Crew::start(Role role, const Seat& seat, bool trial, const SharedJob& job, int threads) {
  Command command{
      .program = sibling_program(fmt::format("millrace-{}", name_of(role))),
      .arguments = {"--node", hub_.text()},
      .environment = role == Role::kTrainer ? trainer_environment(threads) : Environment(),
      .inherited = {job.descriptors.begin(), job.descriptors.end()}};
  command.environment[kTokenVariable] = hub_token_;
  Pipe output = on_output_ ? make_pipe() : Pipe();
  if (on_output_) command.output = output.write_end.get();
  CrewMember& worker = members_.emplace_back(role, seat, trial, command);
  worker.output = std::move(output.read_end);
  if (!trial) worker.port = ports_->take();
}

CrewMember* Crew::find(pid_t pid, const std::shared_ptr<WorkerOutbox>& outbox) {
  // The pid of a worker that has been reaped may be another's by now.
  const auto found = std::ranges::find_if(members_, [&](const CrewMember& worker) {
    return worker.outbox ? worker.outbox == outbox : !worker.reaped && worker.process.pid() == pid;
  });
  return found == members_.end() ? nullptr : &*found;
}

/// One read empties the pipe. A line that goes on for too long is passed on in pieces.
void Crew::read_output(CrewMember& worker) const {
  constexpr std::size_t kLongestLine = 1000;
  if (worker.output.get() < 0) return;
  std::array<char, 64 * kKiB> bytes;
  const ssize_t got = read(worker.output.get(), bytes.data(), bytes.size());
  std::string& text = worker.unfinished_line;
  if (got > 0) text.append(bytes.data(), got);
  if (worker.reaped) worker.output = {};
  std::string_view rest = text;
  while (!rest.empty()) {
    const std::size_t end = std::min(rest.find('\n'), kLongestLine);
    if (end > rest.size() && !worker.reaped) break;
    const std::string_view line = rest.substr(0, end);
    if (!line.empty())
      on_output_(fmt::format("{} {}: {}", name_of(worker.role), worker.seat.rank,
                             plain_text(line, kLongestLine)));
    rest.remove_prefix(line.size() + (rest.substr(line.size()).starts_with('\n') ? 1 : 0));
  }
  text.erase(0, text.size() - rest.size());
}

void Crew::reap(const std::function<void(const Error&)>& on_failure) {
  for (CrewMember& worker : members_) {
    const std::optional<ExitStatus> status = worker.reaped ? std::nullopt : worker.process.wait();
    if (status) worker.reaped = true;
    read_output(worker);
    if (!status) continue;
    if (worker.role == Role::kTrainer) remove_openmp_registration(worker.process.pid());
    if (!status->ok()) {
      on_failure({Kind::kFailed, fmt::format("{} {}.{}", worker.name(), status->describe(),
                                             likely_cause(*status))});
    }
  }
  std::erase_if(members_, [&](const CrewMember& worker) {
    if (worker.reaped && worker.retiring) add_work(worker.progress.samplers(), retired_);
    return worker.reaped && (worker.retiring || worker.trial);
  });
}

bool Crew::all_reaped() const {
  return std::ranges::all_of(members_, &CrewMember::reaped);
}

std::vector<Device> Crew::devices() const {
  std::vector<Device> devices;
  for (const CrewMember& worker : members_) {
    if (!worker.reaped) devices.push_back(worker.seat.device);
  }
  return devices;
}

void Crew::retire_samplers(int count) {
  for (CrewMember& worker : members_) {
    // Until a worker has said hello, the signal would kill it.
    if (worker.role != Role::kSampler || worker.seat.rank < count || !worker.outbox) continue;
    if (!std::exchange(worker.retiring, true)) worker.process.signal(kRetireSignal);
  }
}

bool Crew::sampler_vacant(int rank) const {
  return std::ranges::none_of(members_, [&](const CrewMember& worker) {
    return worker.role == Role::kSampler && worker.seat.rank == rank;
  });
}

void Crew::sum_progress(v1::Progress& progress) const {
  *progress.mutable_samplers() = retired_;
  progress.clear_trainers();
  for (const CrewMember& worker : members_) {
    if (worker.trial) continue;
    add_work(worker.progress.samplers(), *progress.mutable_samplers());
    add_work(worker.progress.trainers(), *progress.mutable_trainers());
    if (!worker.holds_model()) continue;
    progress.set_phase(worker.progress.phase());
    progress.set_epoch(worker.progress.epoch());
    progress.set_steps(worker.progress.steps());
    progress.set_step_seconds(worker.progress.step_seconds());
    progress.set_loss(worker.progress.loss());
  }
}

}  // namespace millrace

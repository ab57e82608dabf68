#include "services/node/crew.h"

#include <algorithm>
#include <csignal>
#include <ranges>

#include "services/common/messages.h"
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
  members_.emplace_back(role, seat, trial, command);
}

CrewMember* Crew::find(pid_t pid) {
  // From the back: a pid may have been used again.
  for (CrewMember& worker : std::views::reverse(members_)) {
    if (worker.process.pid() == pid) return &worker;
  }
  return nullptr;
}

void Crew::reap(const std::function<void(const Error&)>& on_failure) {
  for (CrewMember& worker : members_) {
    const std::optional<ExitStatus> status = worker.reaped ? std::nullopt : worker.process.wait();
    if (!status) continue;
    worker.reaped = true;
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

#include "services/node/worker_group.h"

#include <algorithm>
#include <csignal>

#include "services/api/messages.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

void add_progress(const WorkerProcess& worker, v1::Progress& sum) {
  if (worker.trial) return;
  add_work(worker.progress.samplers(), *sum.mutable_samplers());
  add_work(worker.progress.trainers(), *sum.mutable_trainers());
  if (!worker.reaped && !worker.progress.stage().empty()) {
    sum.set_stage(worker.progress.stage());
    sum.set_stage_share(worker.progress.stage_share());
  }
  if (!worker.saves()) return;
  sum.set_timed_steps(sum.timed_steps() + worker.progress.timed_steps());
  sum.set_step_seconds(sum.step_seconds() + worker.progress.step_seconds());
  if (worker.progress.epoch() == 0) return;
  sum.set_phase(worker.progress.phase());
  sum.set_epoch(worker.progress.epoch());
  sum.set_steps(worker.progress.steps());
  sum.set_done_batches(worker.progress.done_batches());
  sum.set_loss(worker.progress.loss());
}

}  // namespace

void WorkerGroup::start(Role role, const WorkerPlacement& placement, bool trial,
                        std::span<const int> descriptors, Environment environment) {
  Command command{.program = sibling_program(fmt::format("millrace-{}", name_of(role))),
                  .arguments = {"--node", hub_.text()},
                  .environment = std::move(environment),
                  .inherited = {descriptors.begin(), descriptors.end()}};
  command.environment[kTokenVariable] = hub_token_;
  Pipe output = on_output_ ? make_pipe() : Pipe();
  if (on_output_) command.output = output.write_end.get();
  WorkerProcess& worker = members_.emplace_back(role, placement, trial, command);
  worker.output = std::move(output.read_end);
  if (!trial) worker.port = ports_->take();
}

WorkerProcess* WorkerGroup::find(pid_t pid, const std::shared_ptr<WorkerOutbox>& outbox) {
  const auto found = std::ranges::find_if(members_, [&](const WorkerProcess& worker) {
    return worker.outbox ? worker.outbox == outbox : worker.process.pid() == pid;
  });
  return found == members_.end() ? nullptr : &*found;
}

void WorkerGroup::tell_trainers(const v1::AttachResponse& message) const {
  for (const WorkerProcess& worker : members_) {
    if (worker.role == Role::kTrainer && worker.outbox) worker.outbox->send(message);
  }
}

void WorkerGroup::reap(const std::function<void(const WorkerProcess&, const ExitStatus&)>& on_end) {
  for (WorkerProcess& worker : members_) {
    const std::optional<ExitStatus> status = worker.process.wait();
    worker.reaped = status.has_value();
    worker.read_output(on_output_);
    if (!status) continue;
    if (worker.role != Role::kSampler) remove_openmp_registration(worker.process.pid());
    add_progress(worker, past_);
    on_end(worker, *status);
  }
  std::erase_if(members_, [](const WorkerProcess& worker) { return worker.reaped; });
}

void WorkerGroup::watch(double stall_seconds) {
  for (WorkerProcess& worker : members_) worker.watch(stall_seconds);
}

void WorkerGroup::halt() const {
  v1::AttachResponse response;
  response.set_stop(true);
  for (const WorkerProcess& worker : members_) {
    if (worker.saves() && worker.outbox) {
      worker.outbox->send(response);
    } else {
      worker.process.signal(SIGKILL);
    }
  }
}

std::optional<std::string> WorkerGroup::kill_all() const {
  std::optional<std::string> saver;
  for (const WorkerProcess& worker : members_) {
    worker.process.signal(SIGKILL);
    if (worker.saves() && worker.progress.timed_steps() > 0) saver = worker.name();
  }
  return saver;
}

bool WorkerGroup::all_waiting() const {
  return !empty() && std::ranges::all_of(members_, &WorkerProcess::waiting);
}

std::vector<Device> WorkerGroup::devices() const {
  std::vector<Device> devices;
  devices.reserve(members_.size());
  for (const WorkerProcess& worker : members_) devices.push_back(worker.placement.device);
  return devices;
}

void WorkerGroup::retire_samplers(int count) {
  for (WorkerProcess& worker : members_) {
    // Until a worker has sent its hello, the signal would kill it.
    if (worker.role != Role::kSampler || worker.placement.rank < count || !worker.outbox) continue;
    if (!std::exchange(worker.retiring, true)) worker.process.signal(kRetireSignal);
  }
}

bool WorkerGroup::has_sampler(int rank) const {
  return std::ranges::any_of(members_, [&](const WorkerProcess& worker) {
    return worker.role == Role::kSampler && worker.placement.rank == rank;
  });
}

void WorkerGroup::sum_progress(v1::Progress& progress) const {
  v1::Progress sum = past_;
  for (const WorkerProcess& worker : members_) {
    if (!worker.reaped) add_progress(worker, sum);
  }
  progress.clear_samplers();
  progress.clear_trainers();
  progress.clear_stage_share();
  progress.MergeFrom(sum);
}

}  // namespace millrace

#include "services/node/job_run.h"

#include <algorithm>
#include <csignal>

#include "services/common/job_spec.h"
#include "services/common/messages.h"
#include "services/common/patience.h"
#include "services/node/planning.h"
#include "worker/schedule.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

constexpr std::chrono::milliseconds kReportPeriod{100};

std::string likely_cause(const ExitStatus& status) {
  if (status.signal == SIGKILL) {
    return "\nIf nobody killed it, the kernel did, for lack of memory: dmesg will say.";
  }
  if (status.signal == SIGBUS) return "\nA mapped dataset file was cut short or cannot be read.";
  return "";
}

}  // namespace

std::string JobRun::Worker::name() const {
  return fmt::format("{} {} (pid {})", name_of(role), rank, process.pid());
}

JobRun::JobRun(v1::Job job, NodeFacilities node) : job_(std::move(job)), node_(std::move(node)) {
  guarded([&] { begin_loading(); });
}

void JobRun::begin_loading() {
  // Planned afresh: the files and the free memory may have changed while the job was queued.
  PlannedJob planned = plan_job(job_.spec(), node_.worker_ports);
  v1::JobEvent event;
  *event.mutable_planned() = planned.message();
  report(&event);
  *event.mutable_process() = node_.process;
  report(&event);

  std::packaged_task<LoadedJob(const std::stop_token&)> load(
      [planned = std::move(planned)](const std::stop_token& stop) {
        return load_job(planned.config, planned.dataset, planned.memory, stop);
      });
  std::future<LoadedJob> result = load.get_future();
  loader_ = std::jthread(
      [load = std::move(load), wake = node_.wake](const std::stop_token& stop) mutable {
        load(stop);
        wake();
      });
  loading_ = std::move(result);
}

void JobRun::start_workers() {
  const JobConfig config = to_config(job_.spec());
  folder_.emplace(config.out_dir, job_.spec().overwrite());
  queue_ = BatchQueue::attach(queue_memory_.emplace(data_.shared.map(kBatchQueue)).bytes());

  v1::JobEvent event;
  for (const std::string& warning : data_.warnings) {
    event.set_warning(warning);
    report(&event);
  }
  const Schedule schedule(config, data_.shared.shape.splits);
  v1::Progress& progress = *job_.mutable_progress();
  progress.set_total_epochs(schedule.epochs());
  progress.set_total_steps(schedule.total_steps());
  progress.set_total_batches(schedule.tickets());
  progress.set_load_seconds(age_.seconds());
  *event.mutable_loaded() = progress;
  report(&event);

  for (int rank = 0; rank < config.trainers; ++rank) start_worker(Role::kTrainer, rank);
  for (int rank = 0; rank < config.samplers; ++rank) start_worker(Role::kSampler, rank);
}

void JobRun::start_worker(Role role, int rank) {
  Command command{.program = sibling_program(fmt::format("millrace-{}", name_of(role))),
                  .arguments = {"--node", node_.hub.text()},
                  .environment = {},
                  .inherited = {data_.shared.descriptors.begin(), data_.shared.descriptors.end()}};
  if (role == Role::kTrainer) {
    command.environment = trainer_environment(static_cast<int>(job_.spec().threads()));
  }
  command.environment[kTokenVariable] = node_.hub_token;
  workers_.emplace_back(role, rank, command);
}

void JobRun::assign(const Worker& worker) const {
  v1::AttachResponse response;
  if (stop_reason_) {
    response.set_stop(true);
  } else {
    const auto before =
        static_cast<int>(worker.role == Role::kSampler ? job_.spec().trainers() : 0);
    const int port = node_.worker_ports ? node_.worker_ports->first + before + worker.rank : 0;
    v1::Assignment& assignment = *response.mutable_assignment();
    assignment.set_job_id(job_.id());
    *assignment.mutable_spec() = job_.spec();
    *assignment.mutable_shape() = to_message(data_.shared.shape);
    for (const int fd : data_.shared.descriptors) assignment.add_descriptors(fd);
    assignment.set_metrics_listen(Address{node_.metrics_host, port}.text());
    assignment.set_rank(worker.rank);
  }
  worker.outbox->send(response);
}

void JobRun::on_worker(pid_t pid, const v1::AttachRequest& message,
                       const std::shared_ptr<WorkerOutbox>& outbox) {
  const auto worker =
      std::ranges::find(workers_, pid, [](const Worker& each) { return each.process.pid(); });
  if (worker == workers_.end()) return;
  guarded([&] {
    if (message.has_hello()) {
      worker->outbox = outbox;
      assign(*worker);
    } else if (message.has_progress()) {
      worker->progress = message.progress();
    } else if (message.has_event()) {
      v1::JobEvent event = message.event();
      if (event.has_epoch() && !job_.plan().labelled())
        event.mutable_epoch()->clear_train_accuracy();
      report(&event);
      if (event.has_epoch() && folder_) folder_->add_epoch(event.epoch());
      if (event.has_saved() && folder_) folder_->replace_earlier_run();
    } else if (message.has_rendezvous()) {
      v1::JoinRequest request;
      *request.mutable_rendezvous() = message.rendezvous();
      request.mutable_rendezvous()->set_job_id(job_.id());
      request.mutable_rendezvous()->set_rank(worker->rank);
      node_.tell_coordinator(request);
    } else if (message.has_failure()) {
      reap();  // If another worker has died, this error may only follow from that.
      const Error error = from_message(message.failure());
      fail(error.kind(), "{}: {}", worker->name(), error.what());
    }
  });
}

void JobRun::on_rendezvous(const v1::Rendezvous& complete) {
  v1::AttachResponse response;
  *response.mutable_rendezvous() = complete;
  for (const Worker& worker : workers_) {
    if (worker.role == Role::kTrainer && worker.outbox) worker.outbox->send(response);
  }
}

void JobRun::stop(const Error& reason) {
  if (stop_reason_) return;
  stop_reason_ = reason;
  loader_.request_stop();
  if (queue_) queue_->close();
  kill_at_ =
      Clock::now() + (reason.kind() == Kind::kCancelled ? kGraceAfterCancel : kGraceAfterFailure);
  v1::AttachResponse response;
  response.set_stop(true);
  for (const Worker& worker : workers_) {
    if (worker.holds_model() && worker.outbox) {
      worker.outbox->send(response);
    } else {
      worker.process.signal(SIGKILL);
    }
  }
  node_.wake();
}

void JobRun::poll() {
  if (loading_.valid() && loading_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    guarded([&] {
      data_ = loading_.get();
      if (!stop_reason_) start_workers();
    });
  }
  reap();
  if (Clock::now() >= kill_at_) end_grace();
  if (!loading_.valid() && std::ranges::all_of(workers_, &Worker::reaped)) {
    finish();
  } else if (Clock::now() >= next_report_) {
    next_report_ = Clock::now() + kReportPeriod;
    update_progress();
    report(nullptr);
  }
}

void JobRun::end_grace() {
  kill_at_ = Deadline::max();
  for (const Worker& worker : workers_) {
    worker.process.signal(SIGKILL);
    if (worker.reaped || !worker.holds_model() || worker.progress.steps() == 0) continue;
    v1::JobEvent event;
    event.set_warning(fmt::format(
        "{} did not stop in time to save the model. What it learnt after step {} is lost.",
        worker.name(), job_.model().steps()));
    report(&event);
  }
}

void JobRun::reap() {
  for (Worker& worker : workers_) {
    const std::optional<ExitStatus> status = worker.reaped ? std::nullopt : worker.process.wait();
    if (!status) continue;
    worker.reaped = true;
    if (worker.role == Role::kTrainer) remove_openmp_registration(worker.process.pid());
    if (!status->ok()) {
      stop({Kind::kFailed,
            fmt::format("{} {}.{}", worker.name(), status->describe(), likely_cause(*status))});
    }
  }
}

void JobRun::update_progress() {
  v1::Progress& progress = *job_.mutable_progress();
  progress.clear_samplers();
  progress.clear_trainers();
  for (const Worker& worker : workers_) {
    add_work(worker.progress.samplers(), *progress.mutable_samplers());
    add_work(worker.progress.trainers(), *progress.mutable_trainers());
    if (!worker.holds_model()) continue;
    progress.set_phase(worker.progress.phase());
    progress.set_epoch(worker.progress.epoch());
    progress.set_steps(worker.progress.steps());
    progress.set_step_seconds(worker.progress.step_seconds());
    progress.set_loss(worker.progress.loss());
  }
  progress.set_queue_depth(queue_ ? queue_->depth() : 0);
  progress.set_seconds(age_.seconds());
}

void JobRun::report(const v1::JobEvent* event) {
  v1::JoinRequest request;
  v1::JoinRequest::Report& news = *request.mutable_report();
  news.set_job_id(job_.id());
  *news.mutable_progress() = job_.progress();
  if (event && apply_event(*event, job_)) *news.mutable_event() = *event;
  node_.tell_coordinator(request);
}

void JobRun::finish() {
  const auto ending = [&] {
    v1::JobEvent success;
    success.mutable_ended()->set_state(v1::JOB_STATE_SUCCEEDED);
    return stop_reason_ ? ending_with(*stop_reason_) : success;
  };
  // The result is on disk before anyone hears that the job has ended.
  guarded([&] {
    update_progress();
    v1::Job ended = job_;
    apply_event(ending(), ended);
    if (folder_) folder_->write_result(ended);
  });
  folder_.reset();
  const v1::JobEvent event = ending();
  report(&event);
}

void JobRun::guarded(const std::function<void()>& step) {
  try {
    step();
  } catch (...) {
    stop(current_error());
  }
}

}  // namespace millrace

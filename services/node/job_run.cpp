#include "services/node/job_run.h"

#include <algorithm>
#include <csignal>

#include "services/common/job_spec.h"
#include "services/common/messages.h"
#include "services/common/patience.h"
#include "worker/schedule.h"

namespace millrace {
namespace {

constexpr std::chrono::milliseconds kReportPeriod{100};

}  // namespace

JobRun::JobRun(const v1::Order& order, NodeFacilities node)
    : node_(std::move(node)), crew_(node_.hub, node_.hub_token) {
  job_.set_id(order.job_id());
  job_.set_state(v1::JOB_STATE_QUEUED);
  *job_.mutable_spec() = order.spec();
  guarded([&] { begin_loading(order); });
}

void JobRun::lease_planned_gpus() {
  std::vector<Device> devices;
  for (const GpuPlan& plan : planned_->memory().gpus) {
    leases_.take(plan.gpu);
    devices.push_back(plan.gpu.device);
  }
  leases_.keep_only(devices);
}

void JobRun::begin_loading(const v1::Order& order) {
  // Planned afresh: the files and the free memory may have changed while the job was queued.
  planned_ =
      std::make_unique<PlannedJob>(order, node_.survey_gpus(order.spec()), node_.worker_ports);
  lease_planned_gpus();
  trial_sampler_ = parse_device(order.trial_sampler(), "the order");
  if (trial_sampler_.is_gpu()) leases_.take(planned_->gpus().at(trial_sampler_));
  v1::JobEvent event;
  *event.mutable_planned() = planned_->message();
  report(&event);
  *event.mutable_process() = node_.process;
  report(&event);

  std::packaged_task<LoadedJob(const std::stop_token&)> load(
      [planned = planned_.get()](const std::stop_token& stop) {
        return load_job(planned->config(), planned->dataset(), planned->memory(), stop);
      });
  std::future<LoadedJob> result = load.get_future();
  loader_ = std::jthread(
      [load = std::move(load), wake = node_.wake](const std::stop_token& stop) mutable {
        load(stop);
        wake();
      });
  loading_ = std::move(result);
}

/// The two trials run one after the other, so that neither slows the other or takes its memory.
void JobRun::advance() {
  if (step_ == Step::kLoading && !planned_->config().provisional) {
    start_workers();
  } else if (step_ == Step::kLoading) {
    step_ = Step::kTimingSampler;
    start_worker(Role::kSampler, planned_->seat_sampler(0, trial_sampler_));
  } else if (step_ == Step::kTimingSampler) {
    step_ = Step::kTimingTrainer;
    start_worker(Role::kTrainer,
                 planned_->memory().seat(0, planned_->config().trainer_devices.at(0)));
  } else if (step_ == Step::kTimingTrainer) {
    step_ = Step::kAwaitingOrder;
    report(nullptr, &timings_);
  }
}

void JobRun::on_place(const v1::Order& order) {
  if (step_ != Step::kAwaitingOrder || stop_reason_) return;
  guarded([&] {
    planned_->place(order);
    lease_planned_gpus();
    renew_queue(planned_->config(), data_);
    v1::JobEvent event;
    *event.mutable_placed()->mutable_spec() = order.spec();
    *event.mutable_placed()->mutable_plan() = planned_->message();
    report(&event);
    start_workers();
  });
}

void JobRun::start_workers() {
  step_ = Step::kRunning;
  const JobConfig& config = planned_->config();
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

  for (int rank = 0; const Device device : config.trainer_devices)
    start_worker(Role::kTrainer, planned_->memory().seat(rank++, device));
  for (int rank = 0; const Device device : config.sampler_devices)
    start_worker(Role::kSampler, planned_->memory().seat(rank++, device));
  wanted_samplers_ = config.sampler_devices;
}

void JobRun::start_worker(Role role, const Seat& seat) {
  crew_.start(role, seat, /*trial=*/step_ != Step::kRunning, data_.shared,
              planned_->config().threads);
}

void JobRun::on_samplers(const v1::SamplerSet& wanted) {
  if (step_ != Step::kRunning || stop_reason_) return;
  guarded([&] {
    wanted_samplers_.clear();
    for (const std::string& name : wanted.devices())
      wanted_samplers_.push_back(parse_device(name, "the order"));
    v1::JobEvent event;
    event.mutable_rebalanced()->set_samplers(wanted.devices_size());
    event.mutable_rebalanced()->set_reason(wanted.reason());
    report(&event);
  });
}

/// A rank gets a new sampler only once its last has ended, since the rank owns slots and a port.
void JobRun::match_samplers() {
  crew_.retire_samplers(static_cast<int>(wanted_samplers_.size()));
  leases_.keep_only(crew_.devices());
  for (int rank = 0; rank < std::ssize(wanted_samplers_); ++rank) {
    if (!crew_.sampler_vacant(rank)) continue;
    Device device = wanted_samplers_[rank];
    if (device.is_gpu()) {
      // The coordinator knows the GPU as it was when the job began.
      const Gpu gpu = list_gpus().at(device);
      const bool as_it_was = gpu.free_bytes >= planned_->gpus().at(device).free_bytes / 100 * 99;
      if (!as_it_was || !leases_.try_take(gpu)) device = kCpu;
    }
    start_worker(Role::kSampler, planned_->seat_sampler(rank, device));
  }
}

void JobRun::assign(const CrewMember& worker) const {
  v1::AttachResponse response;
  if (stop_reason_) {
    response.set_stop(true);
  } else {
    const auto before =
        static_cast<int>(worker.role == Role::kSampler ? job_.spec().trainers() : 0);
    const int port = node_.worker_ports ? node_.worker_ports->first + before + worker.seat.rank : 0;
    v1::Assignment& assignment = *response.mutable_assignment();
    assignment.set_job_id(job_.id());
    *assignment.mutable_spec() = job_.spec();
    *assignment.mutable_shape() = to_message(data_.shared.shape);
    for (const int fd : data_.shared.descriptors) assignment.add_descriptors(fd);
    assignment.set_metrics_listen(Address{node_.metrics_host, port}.text());
    assignment.set_rank(worker.seat.rank);
    assignment.set_device(name_of(worker.seat.device));
    assignment.set_holds_graph(worker.seat.graph_home == GraphHome::kGpu);
    assignment.set_cache_rows(worker.seat.cache_rows);
    assignment.set_trial(worker.trial);
  }
  worker.outbox->send(response);
}

void JobRun::on_worker(pid_t pid, const v1::AttachRequest& message,
                       const std::shared_ptr<WorkerOutbox>& outbox) {
  CrewMember* const worker = crew_.find(pid);
  if (!worker) return;
  guarded([&] {
    if (message.has_hello()) {
      worker->outbox = outbox;
      assign(*worker);
    } else if (message.has_progress()) {
      worker->progress = message.progress();
    } else if (message.has_event()) {
      on_event(message.event());
    } else if (message.has_timings()) {
      timings_.MergeFrom(message.timings());
    } else if (message.has_rendezvous()) {
      v1::JoinRequest request;
      *request.mutable_rendezvous() = message.rendezvous();
      request.mutable_rendezvous()->set_job_id(job_.id());
      request.mutable_rendezvous()->set_rank(worker->seat.rank);
      node_.tell_coordinator(request);
    } else if (message.has_failure()) {
      const std::string name = worker->name();
      reap();  // If another worker has died, this error may only follow from that.
      const Error error = from_message(message.failure());
      fail(error.kind(), "{}: {}", name, error.what());
    }
  });
}

void JobRun::on_event(v1::JobEvent event) {
  // Every worker may meet the same trouble.
  if (event.has_warning() && std::ranges::count(job_.warnings(), event.warning()) > 0) return;
  if (event.has_epoch() && !job_.plan().labelled()) event.mutable_epoch()->clear_train_accuracy();
  report(&event);
  if (event.has_epoch() && folder_) folder_->add_epoch(event.epoch());
  if (event.has_saved() && folder_) folder_->replace_earlier_run();
}

void JobRun::on_rendezvous(const v1::Rendezvous& complete) {
  v1::AttachResponse response;
  *response.mutable_rendezvous() = complete;
  for (const CrewMember& worker : crew_.members()) {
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
  for (const CrewMember& worker : crew_.members()) {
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
    guarded([&] { data_ = loading_.get(); });
  }
  reap();
  if (Clock::now() >= kill_at_) end_grace();
  const auto idle = [&] { return !loading_.valid() && crew_.all_reaped(); };
  if (!stop_reason_ && idle()) guarded([&] { advance(); });
  if (!stop_reason_ && !idle() && step_ == Step::kRunning) guarded([&] { match_samplers(); });
  if (idle() && (stop_reason_ || step_ == Step::kRunning)) {
    finish();
  } else if (Clock::now() >= next_report_) {
    next_report_ = Clock::now() + kReportPeriod;
    update_progress();
    report(nullptr);
  }
}

void JobRun::end_grace() {
  kill_at_ = Deadline::max();
  for (const CrewMember& worker : crew_.members()) {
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
  crew_.reap([&](const Error& error) { stop(error); });
}

void JobRun::update_progress() {
  v1::Progress& progress = *job_.mutable_progress();
  crew_.sum_progress(progress);
  progress.set_queue_depth(queue_ ? queue_->depth() : 0);
  progress.set_seconds(age_.seconds());
}

void JobRun::report(const v1::JobEvent* event, const v1::Timings* timings) {
  v1::JoinRequest request;
  v1::JoinRequest::Report& news = *request.mutable_report();
  news.set_job_id(job_.id());
  *news.mutable_progress() = job_.progress();
  if (timings) *news.mutable_timings() = *timings;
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
  leases_.keep_only({});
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

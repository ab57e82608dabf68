#include "services/node/job_run.h"

#include <algorithm>
#include <csignal>
#include <numeric>
#include <set>

#include "base/text.h"
#include "services/common/job_spec.h"
#include "services/common/job_state.h"
#include "services/common/messages.h"
#include "services/common/patience.h"
#include "services/common/plain_text.h"
#include "worker/schedule.h"

namespace millrace {
namespace {

constexpr std::chrono::milliseconds kReportPeriod{100};

}  // namespace

JobRun::JobRun(const v1::Order& order, NodeFacilities node)
    : node_(std::move(node)),
      crew_(
          node_.hub, node_.hub_token, *node_.ports,
          node_.site.is_private ? Crew::OnOutput()
                                : [this](const std::string& line) { on_output(line); }) {
  job_.set_id(order.job_id());
  job_.set_state(v1::JOB_STATE_LOADING);
  job_.set_restarts(order.restarts());
  earlier_model_ = order.earlier_model();
  *job_.mutable_spec() = order.spec();
  guarded([&] {
    if (may_use_gpus(order.spec())) gpus_ = survey_gpus();
    take_order(order);
  });
}

void JobRun::on_place(const v1::Order& order) {
  if (step_ != Step::kAwaitingOrder || stop_reason_) return;
  guarded([&] {
    if (order.has_failure()) throw from_message(order.failure());
    take_order(order);
  });
}

void JobRun::take_order(const v1::Order& order) {
  if (!lease_gpus(order)) {
    ask_for_order();
  } else if (!planned_) {
    begin_loading(order);
    if (lost_leases_ > 0) announce_workers(order);
  } else {
    planned_->place(order, gpus_);
    renew_queue(planned_->config(), data_);
    announce_workers(order);
    start_workers();
  }
}

/// Jobs that start together see the same GPUs free. The one that loses is placed again.
bool JobRun::lease_gpus(const v1::Order& order) {
  constexpr int kMostLostLeases = 64;
  trial_sampler_ = parse_device(order.trial_sampler(), "the order");
  const JobConfig config = to_config(order.spec());
  std::set<Device> wanted{trial_sampler_};
  wanted.insert(config.trainer_devices.begin(), config.trainer_devices.end());
  wanted.insert(config.sampler_devices.begin(), config.sampler_devices.end());
  wanted.erase(kCpu);
  leases_.keep_only({wanted.begin(), wanted.end()});
  return std::ranges::all_of(wanted, [&](Device device) {
    if (lost_leases_ == kMostLostLeases) leases_.take(gpus_.at(device));
    const bool taken = leases_.try_take(gpus_.at(device));
    if (!taken) ++lost_leases_;
    return taken;
  });
}

void JobRun::ask_for_order() {
  step_ = Step::kAwaitingOrder;
  if (!gpus_.gpus.empty()) gpus_ = leases_.survey();
  v1::Reconsider request;
  *request.mutable_gpus() = to_message(gpus_);
  if (planned_) *request.mutable_timings() = timings_;
  report(nullptr, &request);
}

void JobRun::announce_workers(const v1::Order& order) {
  v1::JobEvent event;
  *event.mutable_placed()->mutable_spec() = order.spec();
  *event.mutable_placed()->mutable_plan() = planned_->message();
  report(&event);
}

void JobRun::begin_loading(const v1::Order& order) {
  // Planned afresh: the files and the free memory may have changed while the job was queued.
  planned_ = std::make_unique<PlannedJob>(order, gpus_, node_.site);
  step_ = Step::kLoading;
  v1::JobEvent event;
  *event.mutable_planned() = planned_->message();
  report(&event);
  *event.mutable_process() = node_.process;
  report(&event);

  const MemoryPlan& plan = planned_->memory();
  // What is mapped needs the page cache, which no plan counts.
  const std::uint64_t spare = plan.features_mapped || plan.graph_mapped ? 0 : order.spare_bytes();
  const auto arrays = std::make_shared<DatasetArrays>(
      node_.shelf->take(order.spec().dataset(), planned_->identity(), plan));
  const auto load = [planned = planned_.get(), shelf = node_.shelf, spare,
                     arrays](const std::stop_token& stop) {
    shelf->trim(spare);
    return load_job(planned->config(), planned->dataset(), planned->memory(), stop,
                    std::move(*arrays));
  };
  loading_.start(load, node_.wake);
}

std::uint64_t JobRun::bytes_to_come() const {
  if (!planned_ || job_.progress().steps() > 0) return 0;
  const std::uint64_t total = planned_->memory().total();
  return total -
         std::min(total, std::reduce(data_.segment_bytes.begin(), data_.segment_bytes.end()));
}

PieceBytes JobRun::own_bytes() const {
  PieceBytes bytes = data_.segment_bytes;
  for (const auto& [piece, array] : data_.arrays) bytes.at(piece) = 0;
  return bytes;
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
    ask_for_order();
  }
}

void JobRun::start_workers() {
  step_ = Step::kRunning;
  const JobConfig& config = planned_->config();
  folder_.emplace(config.out_dir, job_.spec().overwrite());
  if (!node_.site.is_private) {
    delivery_.emplace(
        config.out_dir,
        [link = node_.coordinator, job = job_](const Path& file, const std::stop_token& stop) {
          link->deliver(job, file, stop);
        },
        node_.wake);
  }
  queue_ = BatchQueue::attach(queue_memory_.emplace(data_.shared.map(kBatchQueue)).bytes());

  v1::JobEvent event;
  for (const std::string& warning : data_.warnings) {
    event.set_warning(plain_text(warning, 4 * kKiB));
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
    v1::JobEvent event;
    event.mutable_rebalanced()->set_samplers(wanted.devices_size());
    std::string& reason = *event.mutable_rebalanced()->mutable_reason() = wanted.reason();
    for (auto rank = std::ssize(wanted_samplers_); rank < wanted.devices_size(); ++rank) {
      Device& device = wanted_samplers_.emplace_back(
          parse_device(wanted.devices(static_cast<int>(rank)), "the order"));
      if (!device.is_gpu()) continue;
      // The coordinator knows the GPU as it was when the job began.
      const Gpu gpu = list_gpus().at(device);
      if (gpu.free_bytes >= gpus_.at(device).free_bytes / 100 * 99 && leases_.try_take(gpu))
        continue;
      reason += "; that GPU is no longer free, so it goes on the CPU";
      device = kCpu;
    }
    wanted_samplers_.resize(wanted.devices_size());
    report(&event);
  });
}

/// A rank gets a new sampler only once its last has ended, since the rank owns slots and a port.
void JobRun::match_samplers() {
  crew_.retire_samplers(static_cast<int>(wanted_samplers_.size()));
  for (int rank = 0; rank < std::ssize(wanted_samplers_); ++rank) {
    if (crew_.sampler_vacant(rank))
      start_worker(Role::kSampler, planned_->seat_sampler(rank, wanted_samplers_[rank]));
  }
  std::vector<Device> in_use = crew_.devices();
  in_use.insert(in_use.end(), wanted_samplers_.begin(), wanted_samplers_.end());
  leases_.keep_only(in_use);
}

void JobRun::assign(const CrewMember& worker) const {
  v1::AttachResponse response;
  if (stop_reason_) {
    response.set_stop(true);
  } else {
    v1::Assignment& assignment = *response.mutable_assignment();
    assignment.set_job_id(job_.id());
    *assignment.mutable_spec() = job_.spec();
    assignment.mutable_spec()->set_out_dir(planned_->config().out_dir.native());
    *assignment.mutable_shape() = to_message(data_.shared.shape);
    for (const int fd : data_.shared.descriptors) assignment.add_descriptors(fd);
    assignment.set_metrics_listen(
        Address{node_.metrics_host, worker.port ? *worker.port : 0}.text());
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
  CrewMember* const worker = crew_.find(pid, outbox);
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
      node_.coordinator->send(request);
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
  if (event.has_saved() && delivery_) delivery_->request();
}

void JobRun::on_output(const std::string& line) {
  constexpr int kMostLines = 10'000;
  if (output_lines_ > kMostLines) return;
  v1::JobEvent event;
  event.set_output(output_lines_++ < kMostLines
                       ? line
                       : fmt::format("The workers have printed {} lines. The rest is left out.",
                                     commas(kMostLines)));
  report(&event);
}

void JobRun::on_rendezvous(const v1::Rendezvous& complete) {
  v1::AttachResponse response;
  *response.mutable_rendezvous() = complete;
  for (const CrewMember& worker : crew_.members()) {
    if (worker.role == Role::kTrainer && worker.outbox) worker.outbox->send(response);
  }
}

void JobRun::stop(const Error& reason) {
  if (stop_reason_ || step_ == Step::kDelivering) return;
  stop_reason_ = reason;
  loading_.request_stop();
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
  if (loading_.ready()) guarded([&] { data_ = loading_.take(); });
  reap();
  if (Clock::now() >= kill_at_) end_grace();
  const auto idle = [&] { return !loading_.pending() && crew_.all_reaped(); };
  if (!stop_reason_ && idle()) guarded([&] { advance(); });
  if (!stop_reason_ && !idle() && step_ == Step::kRunning) guarded([&] { match_samplers(); });
  if (idle() && step_ != Step::kDelivering && (stop_reason_ || step_ == Step::kRunning)) wind_up();
  const bool delivered = !delivery_ || delivery_->poll();
  if (step_ == Step::kDelivering && delivered) {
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

void JobRun::report(const v1::JobEvent* event, const v1::Reconsider* request) {
  v1::JoinRequest message;
  v1::JoinRequest::Report& news = *message.mutable_report();
  news.set_job_id(job_.id());
  *news.mutable_progress() = job_.progress();
  if (request) *news.mutable_reconsider() = *request;
  if (event && apply_event(*event, job_)) *news.mutable_event() = *event;
  node_.coordinator->send(message);
}

v1::JobEvent JobRun::ending() const {
  v1::JobEvent success;
  success.mutable_ended()->set_state(v1::JOB_STATE_SUCCEEDED);
  return stop_reason_ ? ending_with(*stop_reason_) : success;
}

/// The result is on disk, and the coordinator's, before anyone hears that the job has ended.
void JobRun::wind_up() {
  guarded([&] {
    update_progress();
    v1::Job ended = job_;
    apply_event(ending(), ended);
    if (folder_) folder_->write_result(ended);
  });
  step_ = Step::kDelivering;
  leases_.keep_only({});
  if (delivery_ && (job_.has_model() || !earlier_model_)) delivery_->request();
}

void JobRun::finish() {
  try {
    if (delivery_) delivery_->finish();
  } catch (...) {
    // The first error stands, and a cancellation is none.
    if (!stop_reason_ || stop_reason_->kind() == Kind::kCancelled) stop_reason_ = current_error();
  }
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

#include <absl/strings/str_replace.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "artifacts/checkpoint_folder.h"
#include "artifacts/model_card.h"
#include "job/schedule.h"
#include "report/page.h"
#include "services/api/job_spec.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"
#include "services/node/background_task.h"
#include "services/node/job_run.h"
#include "services/node/planning.h"
#include "services/node/run_folder.h"
#include "services/node/starting_point.h"
#include "shm/batch_queue.h"
#include "store/shared_job.h"
#include "worker/sampler_loop.h"
#include "worker/trainer_process.h"

namespace millrace {
namespace {

/// Loads the dataset, times the workers if the order is provisional, and runs them. After a fault
/// it replaces a sampler, or stops all the workers and gets ready to start them again:
///
///   loading ─► [timing] ─► choosing a checkpoint ─► ready ─► fetching it ─► running
///                                  ▲───────────── halting ◄───────┴────────────┘
class TrainingRun final : public JobRun {
 public:
  TrainingRun(const v1::Order& order, NodeContext node) : JobRun(order, std::move(node)) {
    try {
      if (may_use_gpus(order.spec())) gpus_ = survey_gpus();
      take_order(order);
    } catch (...) {
      stop_reason_ = current_error();
    }
  }

  SegmentBytes own_bytes() const override {
    SegmentBytes bytes = data_.segment_bytes;
    for (const auto& [segment, array] : data_.arrays) bytes.erase(segment);
    return bytes;
  }

  std::uint64_t own_planned_bytes() const override {
    std::uint64_t bytes = planned_ ? planned_->memory().total() : 0;
    for (const auto& [segment, array] : data_.arrays)
      bytes -= std::min(bytes, data_.segment_bytes.at(segment));
    return bytes;
  }

  /// It is taken to have all by its first step.
  std::uint64_t bytes_to_come() const override {
    if (!planned_ || job_.progress().timed_steps() > 0) return 0;
    std::uint64_t left = planned_->memory().total();
    for (const auto& [segment, bytes] : data_.segment_bytes) left -= std::min(left, bytes);
    return left;
  }

 private:
  enum class Step : std::uint8_t {
    kAwaitingOrder,
    kLoading,
    kTimingSampler,
    kTimingTrainer,
    kChoosing,
    kReady,
    kFetching,
    kRunning,
    kHalting
  };

  bool work() override {
    if (loading_.ready()) guarded([&] { data_ = loading_.take(); });
    if (preparing_.ready()) guarded([&] { start_ = take_fetched(preparing_); });
    reap();
    if (Clock::now() >= kill_at_) end_grace();
    const auto idle = [&] {
      return !loading_.pending() && !preparing_.pending() && workers_.empty();
    };
    if (!stop_reason_ && idle()) guarded([&] { advance(); });
    if (!stop_reason_ && !idle() && step_ == Step::kRunning) guarded([&] { match_samplers(); });
    return idle() && (stop_reason_ || step_ == Step::kRunning);
  }

  void abort_work(const Error& reason) override {
    loading_.request_stop();
    preparing_.request_stop();
    halt(reason.kind() == Kind::kCancelled ? node_.settings.stop_grace : kGraceAfterFailure);
  }

  void handle_order(const v1::JoinResponse& message) override {
    if (message.has_rendezvous()) {
      v1::AttachResponse response;
      *response.mutable_rendezvous() = message.rendezvous();
      workers_.tell_trainers(response);
    }
    if (stop_reason_) return;
    if (message.has_place() && step_ == Step::kAwaitingOrder) take_order(message.place());
    if (message.has_samplers() && folder_) on_samplers(message.samplers());
    if (message.has_begin() && step_ == Step::kReady) on_begin(message.begin());
    if (message.restart().rollback()) roll_back();
  }

  bool fill_assignment(v1::Assignment& assignment, const WorkerProcess& worker) const override {
    assignment.mutable_spec()->set_out_dir(out_dir().native());
    *assignment.mutable_shape() = to_message(data_.shared.shape);
    assignment.mutable_descriptors()->insert(data_.shared.descriptors.begin(),
                                             data_.shared.descriptors.end());
    assignment.set_holds_graph(worker.placement.graph_location == GraphLocation::kGpu);
    assignment.set_cache_rows(worker.placement.cache_rows);
    assignment.set_trial(worker.trial);
    assignment.set_host(order_.host());
    const Fingerprint& fingerprint = data_.shared.fingerprint;
    assignment.mutable_fingerprint()->insert(fingerprint.begin(), fingerprint.end());
    assignment.mutable_stamps()->insert(data_.shared.stamps.begin(), data_.shared.stamps.end());
    assignment.set_checkpoint(data_.shared.checkpoint.native());
    return step_ != Step::kHalting;
  }

  void on_report(WorkerProcess& worker, const v1::AttachRequest& message) override {
    if (message.has_event()) {
      on_event(message.event());
    } else if (message.has_diagnostics()) {
      diagnostics_ = message.diagnostics();
    } else if (message.has_timings()) {
      timings_.MergeFrom(message.timings());
    } else if (message.has_rendezvous()) {
      v1::JoinRequest request;
      *request.mutable_rendezvous() = message.rendezvous();
      request.mutable_rendezvous()->set_job_id(job_.id());
      request.mutable_rendezvous()->set_rank(worker.placement.rank);
      node_.coordinator->send(request);
    } else if (message.has_fault() && worker.role == Role::kSampler) {
      worker.terminate(make_fault(worker.name() + ": " + message.fault().reason()));
    } else {
      on_worker_error(worker, message);
    }
  }

  void poll_workers() override {
    if (!all_trained_) guarded([&] { check_files(); });
    if (!stop_reason_ && step_ != Step::kHalting) workers_.watch(job_.spec().stall_seconds());
    stuck_ = step_ == Step::kRunning && workers_.all_waiting();
    workers_.sum_progress(*job_.mutable_progress());
    job_.mutable_progress()->set_queue_depth(queue_ ? queue_->depth() : 0);
  }

  void write_results(const v1::Job& given) override {
    v1::Job ended = given;
    const Path named = job_.spec().out_dir();
    if (const Path now = folder_ && !folder_->was_removed() ? folder_->location() : Path();
        node_.settings.is_private && !now.empty() && now != full_path(named)) {
      ended.mutable_spec()->set_out_dir(now.native());
      warn(fmt::format("{} was moved, and the job's files are in {}.", named.native(),
                       now.native()));
    }
    try {
      if (folder_ && ended.has_model()) folder_->write_report(ended, diagnostics_);
    } catch (...) {
      warn(fmt::format("there is no report: {}", current_error().what()));
    }
    // The files go out even if the result cannot be written.
    guarded([&] {
      if (folder_) folder_->write_result(ended);
    });
    if (!uploader_) return;
    if (is_leader() && (job_.has_model() || !order_.earlier_model())) uploader_->request_all();
    // Host 0 may be the one that was lost.
    if (stop_reason_) uploader_->request_checkpoint();
  }

  std::string with_user_paths(const std::string& text) const override {
    if (!folder_) return text;
    return absl::StrReplaceAll(text, {{folder_->path().native(), folder_->location().native()}});
  }

  void close_folder() override { folder_.reset(); }

  void take_order(const v1::Order& order) {
    if (!lease_gpus(order)) {
      ask_for_order();
    } else if (!planned_) {
      begin_loading(order);
      if (lost_leases_ > 0) announce_workers(order);
    } else {
      planned_->place(order, gpus_);
      announce_workers(order);
      open_folder();
    }
  }

  /// Jobs that start together see the same GPUs free. The one that loses is placed again.
  bool lease_gpus(const v1::Order& order) {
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

  void ask_for_order() {
    step_ = Step::kAwaitingOrder;
    if (!gpus_.gpus.empty()) gpus_ = leases_.survey();
    v1::JoinRequest::Report update;
    v1::PlacementRequest& request = *update.mutable_placement_request();
    *request.mutable_gpus() = to_message(gpus_);
    if (planned_) *request.mutable_timings() = timings_;
    send(update);
  }

  void begin_loading(const v1::Order& order) {
    // Planned afresh: the files and the free memory may have changed while the job was queued.
    planned_ = std::make_unique<PlannedJob>(order, gpus_, node_.settings, *node_.files);
    step_ = Step::kLoading;
    report_plan(planned_->message());

    const MemoryPlan& plan = planned_->memory();
    // What is mapped needs the page cache, which no plan counts.
    const std::uint64_t spare = plan.features_mapped || plan.graph_mapped ? 0 : order.spare_bytes();
    const auto cached = std::make_shared<DatasetArrays>(
        node_.dataset_cache->take(order.spec().dataset(), planned_->identity(),
                                  dataset_segments(planned_->config(), planned_->inputs(), plan)));
    const auto load = [planned = planned_.get(), dataset_cache = node_.dataset_cache,
                       files = node_.files, spare, cached](const std::stop_token& stop) {
      dataset_cache->trim(spare);
      return load_job(planned->config(), planned->dataset(), planned->inputs(),
                      planned->open_initial_model(*files, stop), planned->memory(), stop,
                      std::move(*cached));
    };
    loading_.start(load, node_.wake);
  }

  void announce_workers(const v1::Order& order) {
    v1::JobEvent event;
    *event.mutable_placed()->mutable_spec() = order.spec();
    *event.mutable_placed()->mutable_plan() = planned_->message();
    report(event);
  }

  /// The two trials run one after the other, so that neither slows the other or takes its memory.
  void advance() {
    if (step_ == Step::kLoading && !planned_->config().provisional) {
      open_folder();
    } else if (step_ == Step::kLoading) {
      step_ = Step::kTimingSampler;
      start_worker(Role::kSampler, planned_->place_sampler(0, trial_sampler_));
    } else if (step_ == Step::kTimingSampler) {
      step_ = Step::kTimingTrainer;
      start_worker(Role::kTrainer,
                   planned_->memory().placement_of(0, planned_->config().trainer_devices.at(0)));
    } else if (step_ == Step::kTimingTrainer) {
      ask_for_order();
    } else if (step_ == Step::kHalting) {
      get_ready();
    } else if (step_ == Step::kChoosing) {
      report_ready();
    } else if (step_ == Step::kFetching && Clock::now() >= start_at_) {
      start_workers();
    }
  }

  void open_folder() {
    const JobConfig& config = planned_->config();
    folder_.emplace(config.out_dir, job_.spec().overwrite(), job_.spec().resume());
    if (!node_.settings.is_private)
      upload_from(config.out_dir, {"history.jsonl", kModelFile, kReportFile, "result.json"});
    for (const std::string& warning : data_.warnings) warn(warning);
    const Schedule schedule = whole_schedule(config, data_.shared.shape.splits);
    v1::Progress& progress = *job_.mutable_progress();
    progress.set_total_epochs(schedule.epochs());
    progress.set_total_steps(schedule.total_steps());
    progress.set_total_batches(schedule.tickets());
    report_loaded();
    wanted_samplers_ = config.sampler_devices;
    get_ready();
  }

  Path out_dir() const { return folder_ ? folder_->path() : planned_->config().out_dir; }

  void check_files() const {
    data_.shared.check_unchanged();
    if (folder_ && folder_->was_removed())
      fail(Kind::kFailed, "{} was removed, so the job has nowhere to save its work.",
           planned_->config().out_dir.native());
  }

  void get_ready() {
    kill_at_ = Deadline::max();
    if (!is_leader()) {
      report_ready();
      return;
    }
    step_ = Step::kChoosing;
    preparing_.start(
        [this](const std::stop_token& stop) {
          JobConfig config = planned_->config();
          config.out_dir = out_dir();
          return choose_starting_point(order_, config, data_.shared, *node_.files, stop);
        },
        node_.wake);
  }

  void report_ready() {
    step_ = Step::kReady;
    for (const std::string& warning : start_.warnings) warn(warning);
    v1::JoinRequest::Report update;
    const Fingerprint& fingerprint = data_.shared.fingerprint;
    update.mutable_ready()->mutable_fingerprint()->insert(fingerprint.begin(), fingerprint.end());
    update.mutable_ready()->set_steps(start_.steps);
    send(update);
  }

  void on_begin(const v1::Begin& begin) {
    step_ = Step::kFetching;
    start_at_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(
                                   std::chrono::duration<double>(begin.delay_seconds()));
    start_.steps = begin.steps();
    if (is_leader() || start_.steps == 0) return;
    preparing_.start(
        [this, steps = start_.steps](const std::stop_token& stop) {
          node_.files->fetch(order_.job_id(), checkpoint_name(steps), out_dir(), stop);
          return StartingPoint{steps, {}, {}};
        },
        node_.wake);
  }

  void start_workers() {
    step_ = Step::kRunning;
    const JobConfig& config = planned_->config();
    queue_.reset();
    queue_memory_.reset();
    if (queue_used_ || start_.steps > 0) renew_queue(config, data_, start_.steps);
    queue_ = BatchQueue::attach(queue_memory_.emplace(data_.shared.map(kBatchQueue)).bytes());
    all_sampled_ = false;
    data_.shared.checkpoint = start_.steps > 0 ? out_dir() / checkpoint_name(start_.steps) : Path();
    for (v1::Epoch& epoch : start_.history) {
      if (!job_.plan().labelled()) epoch.clear_train_accuracy();
      epoch.set_positive_class(data_.positive_class);
    }
    if (is_leader() && folder_) folder_->rewind(std::exchange(start_.history, {}));
    if (start_.steps > 0) {
      v1::JobEvent event;
      event.set_resumed(start_.steps);
      report(event);
    }
    job_.mutable_progress()->set_steps(start_.steps);
    for (int rank = 0; const Device device : config.trainer_devices)
      start_worker(Role::kTrainer, planned_->memory().placement_of(rank++, device));
  }

  void start_worker(Role role, const WorkerPlacement& placement) {
    queue_used_ = true;
    const JobConfig& config = planned_->config();
    const std::string interface = config.hosts > 1 ? node_.settings.collective_interface : "";
    std::vector<int> descriptors;
    for (const auto& [segment, fd] : data_.shared.descriptors) descriptors.push_back(fd);
    workers_.start(
        role, placement, /*trial=*/step_ != Step::kRunning, descriptors,
        role == Role::kTrainer ? trainer_environment(config.threads, interface) : Environment());
  }

  void on_samplers(const v1::SamplerSet& wanted) {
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
    report(event);
  }

  /// A rank gets a new sampler only once its last has ended, since the rank owns slots and a port.
  void match_samplers() {
    workers_.retire_samplers(static_cast<int>(wanted_samplers_.size()));
    for (int rank = 0; rank < std::ssize(wanted_samplers_) && !all_sampled_; ++rank) {
      if (!workers_.has_sampler(rank))
        start_worker(Role::kSampler, planned_->place_sampler(rank, wanted_samplers_[rank]));
    }
    std::vector<Device> in_use = workers_.devices();
    std::ranges::copy(wanted_samplers_, std::back_inserter(in_use));
    std::ranges::copy(planned_->config().trainer_devices, std::back_inserter(in_use));
    leases_.keep_only(in_use);
  }

  void on_event(v1::JobEvent event) {
    if (event.has_epoch() && !job_.plan().labelled()) event.mutable_epoch()->clear_train_accuracy();
    if (event.has_epoch()) event.mutable_epoch()->set_positive_class(data_.positive_class);
    if (event.has_saved()) {
      event.mutable_saved()->set_positive_class(data_.positive_class);
      event.mutable_saved()->set_data_digest(data_.data_digest);
      event.mutable_saved()->set_validation_digest(data_.validation_digest);
    }
    report(event);
    if (event.has_epoch() && folder_) folder_->add_epoch(event.epoch());
    if (event.has_saved() && folder_) folder_->replace_earlier_run();
    if (event.has_saved() && uploader_) uploader_->request_all();
    if (event.has_checkpointed() && uploader_ && is_leader()) uploader_->request_checkpoint();
  }

  void on_worker_error(const WorkerProcess& worker, const v1::AttachRequest& message) {
    const std::string name = worker.name();
    reap();  // If another worker has died, this error may only follow from that.
    if (step_ == Step::kHalting || all_trained_) return;
    check_files();  // Likewise.
    if (message.has_failure()) {
      const Error error = from_message(message.failure());
      fail(error.kind(), "{}: {}", name, error.what());
    }
    if (step_ != Step::kRunning || stop_reason_) return;
    const v1::Fault& fault = message.fault();
    handle_fault(make_fault(name + ": " + fault.reason(), fault.cause()), /*rollback=*/true);
  }

  void on_end(const WorkerProcess& worker, const ExitStatus& status) {
    // Once the trainer that saves is done, nothing that the others do can matter.
    if (stop_reason_ || step_ == Step::kHalting || all_trained_) return;
    const bool samples = worker.role == Role::kSampler && !worker.trial;
    if (status.ok()) {
      if (samples && !worker.retiring) all_sampled_ = true;
      if (worker.saves()) all_sampled_ = all_trained_ = true;
      return;
    }
    check_files();  // A file that is cut short gives a bus error.
    if (worker.trial) step_ = Step::kLoading;
    if (samples && queue_)
      queue_->reclaim(sampler_owner(planned_->config(), worker.placement.rank));
    handle_fault(worker.fault(status), /*rollback=*/!samples && !worker.trial);
  }

  void handle_fault(v1::Fault fault, bool rollback) {
    fault.set_rollback(rollback);
    report_fault(fault);
    if (rollback) roll_back();
  }

  void roll_back() {
    if (stop_reason_ || all_trained_ || (step_ != Step::kFetching && step_ != Step::kRunning))
      return;
    step_ = Step::kHalting;
    stuck_ = false;
    halt(kGraceAfterFailure);
  }

  void halt(std::chrono::seconds grace) {
    if (queue_) queue_->close();
    kill_at_ = Clock::now() + grace;
    workers_.halt();
    node_.wake();
  }

  void end_grace() {
    kill_at_ = Deadline::max();
    const std::optional<std::string> saver = workers_.kill_all();
    if (!saver || !stop_reason_ || !is_leader()) return;
    warn(fmt::format(
        "{} did not stop in time to save its work. What it learnt after step {} is lost.", *saver,
        std::max(job_.model().steps(), job_.checkpoint_step())));
  }

  void reap() {
    workers_.reap([&](const WorkerProcess& worker, const ExitStatus& status) {
      guarded([&] { on_end(worker, status); });
    });
  }

  bool is_leader() const { return order_.host() == 0; }

  Step step_ = Step::kAwaitingOrder;
  int lost_leases_ = 0;
  GpuList gpus_;  ///< As the last order, or the request for the next, saw them.
  std::unique_ptr<PlannedJob> planned_;
  Device trial_sampler_;
  std::string diagnostics_;  ///< Of the test, once it has run.
  v1::Timings timings_;
  LoadedJob data_;
  StartingPoint start_;
  BackgroundTask<LoadedJob> loading_;
  BackgroundTask<StartingPoint> preparing_;
  Deadline start_at_;
  bool queue_used_ = false;
  std::optional<Mapping> queue_memory_;
  std::optional<BatchQueue> queue_;
  std::optional<RunFolder> folder_;
  bool all_sampled_ = false;
  bool all_trained_ = false;
  std::vector<Device> wanted_samplers_;
  Deadline kill_at_ = Deadline::max();
};

}  // namespace

std::unique_ptr<JobRun> make_training_run(const v1::Order& order, NodeContext node) {
  return std::make_unique<TrainingRun>(order, std::move(node));
}

}  // namespace millrace

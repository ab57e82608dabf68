#include "services/program/worker_main.h"

#include <unistd.h>

#include <condition_variable>
#include <thread>

#include "base/signals.h"
#include "base/version.h"
#include "millrace/v1/worker_service.grpc.pb.h"
#include "services/api/job_spec.h"
#include "services/api/messages.h"
#include "services/rpc/outbox.h"
#include "services/rpc/rpc.h"
#include "services/telemetry/metrics.h"

namespace millrace {
namespace {

v1::Work work_in(Role role, const WorkerStats& stats) {
  v1::Work work;
  work.set_batches(stats.batches);
  work.set_seeds(stats.seeds);
  work.set_edges(stats.edges);
  work.set_feature_bytes(stats.feature_bytes);
  work.set_train_batches(stats.train_batches);
  work.set_train_edges(stats.train_edges);
  work.set_cache_hits(stats.cache_hits);
  work.set_cache_misses(stats.cache_misses);
  work.set_moved_bytes(stats.moved_bytes);
  const std::vector stages =
      role == Role::kSampler ? std::vector{kWait, kSample}
                             : std::vector{kWait, kGather, kForward, kBackward, kReduce, kUpdate};
  for (const Stage stage : stages) {
    (*work.mutable_stage_seconds())[kStageNames.at(stage)] = stats.seconds.at(stage);
  }
  return work;
}

v1::Progress progress_in(Role role, const WorkerStats& stats) {
  v1::Progress progress;
  if (role == Role::kSampler) {
    *progress.mutable_samplers() = work_in(role, stats);
    return progress;
  }
  constexpr std::array kPhases{v1::PHASE_TRAIN, v1::PHASE_VALID, v1::PHASE_TEST, v1::PHASE_TRAIN,
                               v1::PHASE_REFIT};
  *progress.mutable_trainers() = work_in(role, stats);
  progress.set_phase(kPhases.at(static_cast<std::size_t>(stats.phase)));
  progress.set_epoch(stats.epoch);
  progress.set_steps(stats.steps);
  progress.set_timed_steps(stats.timed_steps);
  progress.set_done_batches(stats.done_batches);
  progress.set_step_seconds(stats.step_seconds);
  progress.set_loss(stats.loss);
  return progress;
}

void collect(Role role, const WorkerStats& stats, Scrape& scrape) {
  const v1::Work work = work_in(role, stats);
  scrape.throughput(work, /*with_features=*/role == Role::kTrainer);
  scrape.stages(work, /*with_waiting=*/true);
  if (stats.gpu_bytes > 0)
    scrape.gauge("gpu_memory_bytes", "Allocated on its GPU, without what CUDA's libraries take.",
                 stats.gpu_bytes);
  if (role == Role::kSampler) return;
  scrape.counter("steps_total", "Optimizer steps that this process took.", stats.timed_steps);
  scrape.counter("step_seconds_total", "Wall time inside those steps.", stats.step_seconds);
  if (stats.train_batches > 0)
    scrape.gauge("loss", "The last training batch's mean loss.", stats.loss);
}

class Worker {
 public:
  Worker(Role role, const Address& node)
      : role_(role), stub_(v1::WorkerService::NewStub(open_channel({node}))) {
    add_token(call_, token_from_environment());
    stream_ = stub_->Attach(&call_);
    outbox_ = std::make_unique<Outbox<v1::AttachRequest>>(stream_.get());
  }

  /// Returns the exit status. By then the node agent has acted on everything sent to it.
  int run(const WorkerHooks& hooks) {
    int status = 0;
    own_progress_ = hooks.progress;
    try {
      const bool trial = start();
      // SIGTERM goes to every process under `timeout`, systemd or Slurm, and must not cost the
      // model. The pause lets the agent's copy of it, if there is one, stop the job first.
      const SignalWatcher signals({SIGTERM, kRetireSignal}, [this](int signal) {
        if (signal == kRetireSignal) {
          retirement_.request_stop();
          return;
        }
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
        report_fault(make_fault("told to stop by SIGTERM."));
      });
      const std::jthread reporter([this](const std::stop_token& stop) { keep_reporting(stop); });
      if (trial) {
        v1::AttachRequest request;
        *request.mutable_timings() = hooks.trial(context_);
        outbox_->send(request);
      } else {
        hooks.loop(context_);
      }
    } catch (...) {
      const Error error = current_error();
      if (error.kind() != Kind::kCancelled) {
        report_failure(error);
        status = 1;
      }
    }
    report_progress();
    outbox_->close();
    stream_->WritesDone();
    for (v1::AttachResponse unread; stream_->Read(&unread);) {
    }
    check_status(stream_->Finish());
    return status;
  }

 private:
  v1::AttachResponse ask(const v1::AttachRequest& request) {
    outbox_->send(request);
    v1::AttachResponse response;
    if (!stream_->Read(&response) || response.has_stop())
      fail(Kind::kCancelled, "the job was stopped");
    return response;
  }

  /// Returns whether this is only a trial.
  bool start() {
    v1::AttachRequest hello;
    hello.set_hello(getpid());
    const v1::Assignment& assignment = context_.assignment = ask(hello).assignment();
    context_.config = to_config(assignment.spec());
    context_.job.shape = from_message(assignment.shape());
    context_.config.host = assignment.host();
    context_.job.fingerprint = {assignment.fingerprint().begin(), assignment.fingerprint().end()};
    context_.job.stamps = {assignment.stamps().begin(), assignment.stamps().end()};
    context_.job.checkpoint = assignment.checkpoint();
    context_.job.descriptors = {assignment.descriptors().begin(), assignment.descriptors().end()};
    context_.placement = {assignment.rank(), parse_device(assignment.device(), "the assignment"),
                          assignment.holds_graph() ? GraphLocation::kGpu : GraphLocation::kHost,
                          assignment.cache_rows()};
    context_.retire = retirement_.get_token();
    context_.warn = [this](const std::string& warning) {
      v1::JobEvent event;
      event.set_warning(warning);
      context_.report(event);
    };
    context_.report = [this](const v1::JobEvent& event) {
      v1::AttachRequest request;
      *request.mutable_event() = event;
      outbox_->send(request);
    };
    context_.report_diagnostics = [this](const std::string& json) {
      v1::AttachRequest request;
      request.set_diagnostics(json);
      outbox_->send(request);
    };
    context_.report_failure = [this](const Error& error) { report_failure(error); };
    context_.allgather = [this](const std::string& mine) {
      v1::AttachRequest request;
      request.mutable_rendezvous()->add_parts(mine);
      const v1::AttachResponse response = ask(request);
      return std::vector(response.rendezvous().parts().begin(),
                         response.rendezvous().parts().end());
    };

    if (assignment.trial()) return true;
    metrics_ = std::make_unique<MetricsServer>(
        name_of(role_), parse_address(assignment.metrics_listen(), "the metrics address"),
        MetricLabels{{"job_id", assignment.job_id()}, {"rank", std::to_string(assignment.rank())}},
        [this](Scrape& scrape) {
          if (role_ != Role::kPredictor) collect(role_, context_.meter.read(), scrape);
        });
    v1::JobEvent joined;
    *joined.mutable_process() = metrics_->process(assignment.rank());
    joined.mutable_process()->set_device(assignment.device());
    context_.report(joined);
    return false;
  }

  void report_fault(const v1::Fault& fault) {
    v1::AttachRequest request;
    *request.mutable_fault() = fault;
    outbox_->send(request);
  }

  void report_failure(const Error& error) {
    if (std::exchange(has_failed_, true)) return;
    if (error.kind() == Kind::kTimeout) {
      // If a peer has died, the pause lets that be reported first.
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
      report_fault(make_fault(error.what(), v1::Fault::CAUSE_NETWORK));
      return;
    }
    v1::AttachRequest request;
    *request.mutable_failure() = to_message(error);
    outbox_->send(request);
  }

  void report_progress() {
    v1::AttachRequest request;
    const WorkerStats stats = context_.meter.read();
    *request.mutable_progress() = own_progress_ ? own_progress_() : progress_in(role_, stats);
    request.set_waiting(stats.waiting);
    request.set_turns(own_progress_
                          ? std::hash<std::string>()(request.progress().SerializeAsString())
                          : stats.turns);
    outbox_->send(request);
  }

  void keep_reporting(const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    while (!sleeper.wait_for(lock, stop, std::chrono::milliseconds(100),
                             [&] { return stop.stop_requested(); })) {
      report_progress();
    }
  }

  Role role_;
  bool has_failed_ = false;
  std::unique_ptr<v1::WorkerService::Stub> stub_;
  grpc::ClientContext call_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::AttachRequest, v1::AttachResponse>> stream_;
  std::unique_ptr<Outbox<v1::AttachRequest>> outbox_;
  std::stop_source retirement_;
  std::function<v1::Progress()> own_progress_;
  WorkerContext context_;
  std::unique_ptr<MetricsServer> metrics_;
};

}  // namespace

void worker_main(Role role, std::span<char*> arguments, const WorkerHooks& hooks) {
  try {
    if (arguments.size() != 3 || std::string_view(arguments[1]) != "--node") {
      fail(Kind::kInvalid, "millrace-{} {} is started by a node. To train, run `millrace train`.",
           name_of(role), version());
    }
    block_signals({SIGTERM, kRetireSignal});
    Worker worker(role, parse_address(arguments[2], "--node"));
    // Nothing is left to flush, and stopping the servers' threads would only delay the job's end.
    _exit(worker.run(hooks));
  } catch (...) {
    _exit(report_current_error());
  }
}

}  // namespace millrace

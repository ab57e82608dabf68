#include "services/node/node.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include <atomic>

#include "base/host.h"
#include "base/signals.h"
#include "base/version.h"
#include "millrace/v1/node_service.grpc.pb.h"
#include "services/common/messages.h"
#include "services/common/metrics.h"
#include "services/node/job_run.h"
#include "services/node/planning.h"

namespace millrace {
namespace {

/// What the node's metrics show. The main thread writes it and the metrics server reads it.
class NodeGauges {
 public:
  void show(const JobRun& run) {
    const std::scoped_lock lock(mutex_);
    const bool ended = is_final(run.job().state());
    if (ended) {
      add_work(run.job().progress().samplers(), past_samplers_);
      add_work(run.job().progress().trainers(), past_trainers_);
    }
    progress_ = ended ? v1::Progress() : run.job().progress();
    queue_slots_ = ended ? 0 : run.job().spec().queue_slots();
    segment_bytes_ = ended ? decltype(segment_bytes_){} : run.segment_bytes();
  }

  /// Call it once a job has had the driver started, which a scrape should not do.
  void watch_gpus() { watching_gpus_ = true; }

  void collect(Scrape& scrape) const {
    for (const Gpu& gpu : watching_gpus_ ? list_gpus().gpus : std::vector<Gpu>()) {
      const MetricLabels labels{{"device", name_of(gpu.device)}};
      scrape.gauge("gpu_memory_total_bytes", "Each GPU's memory.", gpu.total_bytes, labels);
      scrape.gauge("gpu_memory_free_bytes", "The part that no process has taken.", gpu.free_bytes,
                   labels);
    }
    const std::scoped_lock lock(mutex_);
    v1::Work samplers = past_samplers_;
    v1::Work trainers = past_trainers_;
    add_work(progress_.samplers(), samplers);
    add_work(progress_.trainers(), trainers);
    scrape.totals(samplers, trainers);
    scrape.gauge("queue_depth", "Batches that are ready and not yet taken.",
                 progress_.queue_depth());
    scrape.gauge("queue_slots", "The batches that the queue can hold.", queue_slots_);
    for (std::size_t piece = 0; piece < kPieceNames.size(); ++piece) {
      scrape.gauge("segment_bytes", "The full size of each shared segment, counted once.",
                   segment_bytes_.at(piece), {{"segment", std::string(kPieceNames.at(piece))}});
    }
  }

 private:
  std::atomic<bool> watching_gpus_ = false;
  mutable std::mutex mutex_;
  v1::Work past_samplers_;
  v1::Work past_trainers_;
  v1::Progress progress_;
  std::int64_t queue_slots_ = 0;
  std::array<std::uint64_t, kPieceNames.size()> segment_bytes_{};
};

std::vector<int> watched_signals() {
  std::vector<int> signals = stop_signals();
  signals.push_back(SIGCHLD);
  return signals;
}

class Node {
 public:
  explicit Node(NodeOptions options)
      : options_(std::move(options)),
        signals_(watched_signals(), [this](int signal) { on_signal(signal); }),
        metrics_("node", options_.metrics_listen, {},
                 [this](Scrape& scrape) { gauges_.collect(scrape); }),
        hub_(mailbox_, hub_token_,
             [this](pid_t pid, const v1::AttachRequest& message,
                    const std::shared_ptr<WorkerOutbox>& outbox) {
               if (run_) run_->on_worker(pid, message, outbox);
             }),
        hub_server_(Address{}, {&hub_}),
        stub_(v1::NodeService::NewStub(open_channel(options_.coordinator))) {}

  int run() {
    add_token(call_, token_from_environment());
    stream_ = stub_->Join(&call_);
    v1::JoinRequest hello;
    hello.mutable_hello()->set_version(version());
    hello.mutable_hello()->set_cores(available_cores());
    stream_->Write(hello);
    spdlog::info("serving metrics on {}", metrics_.process().metrics_address());
    serve();
    const grpc::Status status = stream_->Finish();
    if (told_to_stop_) return 0;
    spdlog::warn("no coordinator at {}: {}", options_.coordinator.text(), status.error_message());
    return exit_status(Kind::kFailed);
  }

 private:
  void serve() {
    const std::jthread reader([this] {
      for (v1::JoinResponse message; stream_->Read(&message);) {
        mailbox_.post([this, message] { on_coordinator(message); });
      }
      mailbox_.post([this] {
        connected_ = false;
        if (run_) run_->stop({Kind::kFailed, "the node lost its coordinator."});
      });
    });
    const absl::Cleanup hang_up = [this] {
      mailbox_.close();
      call_.TryCancel();
    };
    while (run_ || (connected_ && !told_to_stop_)) {
      mailbox_.run(run_ ? run_->next_poll() : Clock::now() + std::chrono::hours(1));
      if (run_) poll(*run_);
    }
    // The coordinator hangs up in turn, once it has read the last report.
    stream_->WritesDone();
    const Deadline deadline = Clock::now() + std::chrono::seconds(1);
    while (connected_ && Clock::now() < deadline) mailbox_.run(deadline);
  }

  void poll(JobRun& run) {
    run.poll();
    gauges_.show(run);
    if (!is_final(run.job().state())) return;
    spdlog::info("job {} ended: {}", run.job().id(), name_of(run.job().state()));
    run_.reset();
  }

  void on_signal(int signal) {
    mailbox_.post([this, signal] {
      if (signal == SIGCHLD) return;
      told_to_stop_ = true;
      if (run_) run_->stop({Kind::kCancelled, "cancelled"});
    });
  }

  void on_coordinator(const v1::JoinResponse& message) {
    if (told_to_stop_) return;
    if (message.has_survey() || message.has_plan()) {
      answer(message);
    } else if (message.has_start()) {
      spdlog::info("job {} is starting", message.start().job_id());
      run_ = std::make_unique<JobRun>(message.start(), facilities());
    } else if (run_ && message.place().job_id() == run_->job().id()) {
      run_->on_place(message.place());
    } else if (run_ && message.samplers().job_id() == run_->job().id()) {
      run_->on_samplers(message.samplers());
    } else if (run_ && message.cancel() == run_->job().id()) {
      run_->stop({Kind::kCancelled, "cancelled"});
    } else if (run_ && message.rendezvous().job_id() == run_->job().id()) {
      run_->on_rendezvous(message.rendezvous());
    }
  }

  /// A job that is asked about while another runs will start only when that has ended, and so is
  /// shown the GPUs as that one found them.
  GpuList gpus_for(const v1::JobSpec& spec) {
    if (!may_use_gpus(spec)) return {};
    gauges_.watch_gpus();
    return run_ && !run_->gpus().gpus.empty() ? run_->gpus() : survey_gpus();
  }

  void answer(const v1::JoinResponse& question) {
    const v1::Order& order = question.has_survey() ? question.survey() : question.plan();
    v1::JoinRequest request;
    v1::JoinRequest::Answer& answer = *request.mutable_answer();
    answer.set_job_id(order.job_id());
    try {
      const GpuList gpus = gpus_for(order.spec());
      if (question.has_survey()) {
        *answer.mutable_survey() = survey_job(order.spec(), gpus, options_.worker_ports);
      } else {
        *answer.mutable_plan() = PlannedJob(order, gpus, options_.worker_ports).message();
      }
    } catch (...) {
      *answer.mutable_failure() = to_message(current_error());
    }
    stream_->Write(request);
  }

  NodeFacilities facilities() {
    return {.process = metrics_.process(),
            .hub = hub_server_.address(),
            .hub_token = hub_token_,
            .metrics_host = options_.metrics_listen.host,
            .worker_ports = options_.worker_ports,
            .tell_coordinator = [this](const v1::JoinRequest& request) { stream_->Write(request); },

            .wake = [this] { mailbox_.wake(); }};
  }

  NodeOptions options_;
  Mailbox mailbox_;
  SignalWatcher signals_;
  NodeGauges gauges_;
  MetricsServer metrics_;
  std::string hub_token_ = random_hex(32);
  WorkerHub hub_;
  RpcServer hub_server_;
  std::unique_ptr<v1::NodeService::Stub> stub_;
  grpc::ClientContext call_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::JoinRequest, v1::JoinResponse>> stream_;
  std::unique_ptr<JobRun> run_;
  bool connected_ = true;
  bool told_to_stop_ = false;
};

}  // namespace

int run_node(const NodeOptions& options) {
  return Node(options).run();
}

}  // namespace millrace

#include "services/node/node.h"

#include <absl/cleanup/cleanup.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <map>

#include "base/host.h"
#include "base/signals.h"
#include "base/version.h"
#include "services/api/job_state.h"
#include "services/api/messages.h"
#include "services/node/coordinator_link.h"
#include "services/node/job_run.h"
#include "services/node/node_gauges.h"
#include "services/node/survey.h"
#include "services/node/working_folder.h"
#include "services/program/service_flags.h"
#include "services/telemetry/metrics.h"

namespace millrace {
namespace {

constexpr std::chrono::milliseconds kRejoinPeriod{500};
constexpr std::chrono::seconds kMemoryWatchPeriod{1};

std::vector<int> watched_signals() {
  std::vector<int> signals = stop_signals();
  signals.push_back(SIGCHLD);
  return signals;
}

/// All but one of these are empty.
std::string job_named_in(const v1::JoinResponse& message) {
  return message.place().job_id() + message.samplers().job_id() + message.stop().job_id() +
         message.begin().job_id() + message.restart().job_id() + message.rendezvous().job_id();
}

class Node {
 public:
  explicit Node(NodeOptions options)
      : options_(std::move(options)),
        settings_(options_.settings),
        files_(options_.coordinator),
        signals_(watched_signals(), [this](int signal) { on_signal(signal); }),
        ports_(settings_.worker_ports),
        gauges_(options_.cores, options_.memory_limit),
        metrics_("node", options_.metrics_listen, {},
                 [this](Scrape& scrape) { gauges_.collect(dataset_cache_, scrape); },
                 {{"/readyz",
                   [this](const std::string& /*host*/) {
                     return readiness(joined_, "the node has no coordinator, or is stopping");
                   }}}),
        hub_(mailbox_, hub_token_,
             [this](pid_t pid, const v1::AttachRequest& message,
                    const std::shared_ptr<WorkerOutbox>& outbox) {
               for (const auto& [id, run] : runs_) run->on_worker(pid, message, outbox);
             }),
        hub_server_(Endpoint{}, {&hub_}) {}

  int run() {
    const absl::Cleanup close = [this] { mailbox_.close(); };
    const std::jthread surveyor([this](const std::stop_token& stop) { keep_answering(stop); });
    spdlog::info("serving metrics on {}", metrics_.process().metrics_address());
    // The driver may take longer to start than the coordinator waits for an answer.
    if (!settings_.is_private && !list_gpus().gpus.empty()) gauges_.watch_gpus();
    for (std::string last_problem; !told_to_stop_;) {
      const grpc::Status status = serve();
      if (told_to_stop_) break;
      const std::string problem =
          fmt::format("no coordinator at {}: {}", options_.coordinator.address.text(),
                      status.ok() ? "it hung up" : status.error_message());
      if (settings_.is_private) return exit_status(Kind::kFailed);
      const grpc::StatusCode code = status.error_code();
      const bool refused_before = std::exchange(refused_, code == grpc::UNAUTHENTICATED);
      if (refused_ && !refused_before && options_.coordinator.finds_token) {
        run_until(Clock::now() + kTimeToKeepToken, [&] { return told_to_stop_; });
        continue;
      }
      if (refused_ || code == grpc::FAILED_PRECONDITION || code == grpc::INVALID_ARGUMENT)
        fail(Kind::kInvalid, "the coordinator at {} turned this node away: {}",
             options_.coordinator.address.text(), status.error_message());
      // Something that answers and will not talk is unlikely to change its mind soon.
      const bool away = welcomed_ || was_refused(status);
      if (std::exchange(last_problem, problem) != problem || welcomed_)
        spdlog::warn("{}. {} Still trying.", problem,
                     away ? "It may be restarting." : connection_advice(options_.coordinator));
      run_until(Clock::now() + kRejoinPeriod * (away ? 1 : 10), [&] { return told_to_stop_; });
    }
    return 0;
  }

 private:
  /// Returns once the stream has ended, or the node agent is to stop, and no job is left.
  grpc::Status serve() {
    welcomed_ = false;
    ending_.reset();
    if (grpc::Status status = upload_leftovers(); !status.ok()) return status;
    const auto on_message = [this](const v1::JoinResponse& message) {
      mailbox_.post([this, message] { on_coordinator(message); });
    };
    const auto on_end = [this](const grpc::Status& status) {
      mailbox_.post([this, status] {
        ending_ = status;
        joined_ = false;
        for (const auto& [id, run] : runs_) run->on_coordinator_lost();
      });
    };
    link_ = std::make_shared<CoordinatorLink>(options_.coordinator, on_message, on_end);
    v1::JoinRequest hello;
    hello.mutable_hello()->set_version(version());
    hello.mutable_hello()->set_cores(options_.cores);
    hello.mutable_hello()->set_name(options_.name);
    hello.mutable_hello()->set_metrics_address(metrics_.process().metrics_address());
    hello.mutable_hello()->set_data_root(options_.settings.data_root.native());
    hello.mutable_hello()->set_spans_hosts(!settings_.collective_interface.empty());
    link_->send(hello);
    while (!runs_.empty() || (!ending_ && !told_to_stop_)) {
      Deadline next = Clock::now() + std::chrono::hours(1);
      for (const auto& [id, run] : runs_) next = std::min(next, run->next_poll());
      mailbox_.run(next);
      std::erase_if(runs_, [&](const auto& entry) { return poll(*entry.second); });
    }
    link_->hang_up();
    run_until(Clock::now() + std::chrono::seconds(1), [&] { return ending_.has_value(); });
    link_.reset();
    return ending_.value_or(grpc::Status::CANCELLED);
  }

  /// It comes before joining, so that this agent's jobs go on from their latest work.
  grpc::Status upload_leftovers() {
    if (settings_.is_private) return {};
    BackgroundTask<void> task;
    task.start(
        [this](const std::stop_token& stop) {
          upload_working_folders(settings_.state, files_, stop);
        },
        [this] { mailbox_.wake(); });
    while (!task.ready() && !told_to_stop_) mailbox_.run(Clock::now() + std::chrono::hours(1));
    if (told_to_stop_) return grpc::Status::CANCELLED;
    try {
      task.take();
      return {};
    } catch (const Error& error) {
      if (!supersedes(error)) throw;
      return {grpc::UNAVAILABLE, error.what()};
    }
  }

  void run_until(Deadline deadline, const std::function<bool()>& done) {
    while (!done() && Clock::now() < deadline) mailbox_.run(deadline);
  }

  /// Returns whether the job has ended.
  bool poll(JobRun& run) {
    run.poll();
    gauges_.show(run);
    if (!is_final(run.job().state())) return false;
    spdlog::info("job {} has left this node", run.job().id());
    return true;
  }

  void on_signal(int signal) {
    mailbox_.post([this, signal] {
      if (signal == SIGCHLD || std::exchange(told_to_stop_, true)) return;
      joined_ = false;
      v1::JoinRequest leaving;
      leaving.set_leaving(true);
      if (link_) link_->send(leaving);
      for (const auto& [id, run] : runs_) run->stop({Kind::kCancelled, "cancelled"});
    });
  }

  void on_coordinator(const v1::JoinResponse& message) {
    if (!link_) return;
    if (message.has_welcome()) {
      on_welcome(message.welcome());
    } else if (message.has_survey() || message.has_plan()) {
      ask_surveyor(message);
    } else if (message.has_start()) {
      start(message.start());
    } else if (const auto run = runs_.find(job_named_in(message)); run != runs_.end()) {
      if (message.has_place()) dataset_cache_.trim(message.place().spare_bytes());
      if (message.has_samplers()) dataset_cache_.trim(message.samplers().spare_bytes());
      run->second->on_coordinator(message);
    }
  }

  void on_welcome(const v1::JoinResponse::Welcome& welcome) {
    welcomed_ = true;
    settings_.stop_grace = std::chrono::seconds(welcome.stop_seconds());
    if (!settings_.is_private && options_.settings.data_root.empty()) {
      if (!entry_exists(welcome.data_root())) {
        fail(Kind::kInvalid,
             "the coordinator's data root, {}, is not on this host. Mount it, or give this node a "
             "--data-root.",
             welcome.data_root());
      }
      settings_.data_root = data_root_from(welcome.data_root());
    }
    spdlog::info("joined as {}, with the datasets in {}", welcome.name(),
                 settings_.data_root.native());
    joined_ = !told_to_stop_;
    options_.on_joined();
  }

  void start(const v1::Order& order) {
    spdlog::info("job {} is starting", order.job_id());
    const NodeContext facilities{.settings = settings_,
                                 .process = metrics_.process(),
                                 .hub = hub_server_.address(),
                                 .hub_token = hub_token_,
                                 .metrics_host = options_.metrics_listen.host,
                                 .ports = &ports_,
                                 .dataset_cache = &dataset_cache_,
                                 .files = &files_,
                                 .coordinator = link_,
                                 .wake = [this] { mailbox_.wake(); }};
    std::unique_ptr<JobRun>& run = runs_[order.job_id()];
    if (order.spec().has_prediction()) {
      run = make_prediction_run(order, facilities);
    } else {
      run = make_training_run(order, facilities);
    }
    // The order was sent before the coordinator knew that this agent is leaving.
    if (told_to_stop_) run->stop({Kind::kCancelled, "cancelled"});
  }

  /// The memory for all jobs together can be measured only while none is taking any.
  void measure_memory(v1::Survey& survey) {
    const DatasetCache::Contents loaded = dataset_cache_.contents();
    const MemoryBudget now = available_memory();
    if (runs_.empty() || now.bytes + loaded.bytes > capacity_.bytes)
      capacity_ = {now.bytes + loaded.bytes, now.source};
    if (options_.memory_limit && *options_.memory_limit < capacity_.bytes)
      capacity_ = {*options_.memory_limit, "allowed by the node's --memory-limit"};
    survey.set_memory_bytes(capacity_.bytes);
    survey.set_memory_source(capacity_.source);
    std::uint64_t free = now.bytes + loaded.unused_bytes;
    for (const auto& [id, run] : runs_) free -= std::min(free, run->bytes_to_come());
    survey.set_free_bytes(free);
    survey.mutable_loaded()->Assign(loaded.datasets.begin(), loaded.datasets.end());
  }

  /// Opening a dataset may take any time, and the running jobs must not wait for it.
  void ask_surveyor(const v1::JoinResponse& question) {
    v1::Survey survey;
    if (question.has_survey()) measure_memory(survey);
    questions_.post([this, question, survey, settings = settings_, link = std::weak_ptr(link_)] {
      v1::JoinRequest request;
      *request.mutable_answer() = answer(
          question, survey, {settings, &files_, options_.cores, [this] { gauges_.watch_gpus(); }});
      mailbox_.post([link, request] {
        if (const auto same = link.lock()) same->send(request);
      });
    });
  }

  void keep_answering(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { questions_.wake(); });
    for (Deadline next_look; !stop.stop_requested(); questions_.run(next_look)) {
      if (Clock::now() < next_look) continue;
      next_look = Clock::now() + kMemoryWatchPeriod;
      // Other programs get the unused datasets' memory too: those may take no more than nine times
      // what is still free.
      if (dataset_cache_.contents().unused_bytes > 0)
        dataset_cache_.trim(9 * available_memory().bytes);
    }
  }

  NodeOptions options_;
  NodeSettings settings_;
  FileStore files_;
  Mailbox mailbox_;
  Mailbox questions_;  ///< For the surveyor's thread.
  SignalWatcher signals_;
  DatasetCache dataset_cache_;
  PortPool ports_;
  NodeGauges gauges_;
  std::atomic<bool> joined_ = false;
  MetricsServer metrics_;
  std::string hub_token_ = random_hex(32);
  WorkerHub hub_;
  RpcServer hub_server_;
  std::shared_ptr<CoordinatorLink> link_;
  std::optional<grpc::Status> ending_;  ///< Of the link's stream.
  std::map<std::string, std::unique_ptr<JobRun>> runs_;
  MemoryBudget capacity_;
  bool welcomed_ = false;
  bool refused_ = false;  ///< For its token, at the last try.
  bool told_to_stop_ = false;
};

}  // namespace

int run_node(const NodeOptions& options) {
  return Node(options).run();
}

}  // namespace millrace

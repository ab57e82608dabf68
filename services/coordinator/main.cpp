#include <spdlog/spdlog.h>

#include <atomic>

#include "base/signals.h"
#include "millrace/v1/job_service.grpc.pb.h"
#include "services/api/job_state.h"
#include "services/coordinator/job_metrics.h"
#include "services/coordinator/scheduler.h"
#include "services/coordinator/services.h"
#include "services/program/service_flags.h"
#include "services/program/service_main.h"
#include "services/rpc/generated_token.h"
#include "services/rpc/rpc.h"
#include "services/state/layout.h"
#include "services/telemetry/logging.h"
#include "services/telemetry/metrics.h"

namespace millrace {
namespace {

void count_jobs(const JobTable& jobs, Scrape& scrape) {
  JobTable::Counts counts = jobs.counts();
  for (const v1::JobState state : job_states())
    scrape.gauge("jobs", "Stored jobs, by state.", counts[state], {{"state", name_of(state)}});
}

/// Through a proxy or a forwarded port, the Host header has the only address that works.
Address asked_address(const std::string& host) {
  const bool has_port = host.find(':', host.rfind(']') + 1) != std::string::npos;
  return parse_address(has_port ? host : host + ":80", "the Host header");
}

UniqueFd lock_state(const Path& state) {
  std::optional<UniqueFd> lock = try_lock_folder(state);
  if (!lock)
    fail(Kind::kInvalid, "another coordinator is using {}. Stop it, or choose another --state.",
         state.native());
  return std::move(*lock);
}

int run(int argc, char** argv) {
  CLI::App app("Takes Millrace's jobs over gRPC, keeps them, and gives them to nodes.",
               "millrace-coordinator");
  CoordinatorFlags flags;
  flags.add_to(app);
  std::string local_listen;
  app.add_option("--local-listen", local_listen)->group("");
  std::uint64_t earlier_faults = 0;
  app.add_option("--earlier-faults", earlier_faults)->group("");
  ServiceMain service;
  if (const auto status = service.start(app, argc, argv)) return *status;
  if (service.is_private) flags.security.token_file.clear();  // Its parent's token is the one.
  Endpoint listen = flags.endpoint();
  listen.keep_alive = !service.is_private;
  if (service.is_private && (listen.token.empty() || !listen.address.is_loopback()))
    fail(Kind::kInvalid,
         "--private is for `millrace train`, and needs a token and a loopback address.");
  const bool makes_token = listen.token.empty() && !flags.security.insecure;
  if (makes_token) listen.token = random_hex(64);
  const Address metrics_listen = parse_address(service.metrics_listen, "--metrics-listen");
  const Policy policy{service.is_private,
                      service.is_private ? Path() : data_root_from(flags.data_root),
                      static_cast<std::uint64_t>(flags.most_queued),
                      std::chrono::seconds(flags.dataset_grace),
                      std::chrono::seconds(flags.node_timeout),
                      std::chrono::seconds(flags.stop_seconds),
                      earlier_faults};
  const Path state = service.is_private ? Path() : state_folder_from(flags.state);
  const UniqueFd state_lock = state.empty() ? UniqueFd() : lock_state(state);
  warn_of_weak_security(listen, "run jobs and read their results");

  std::atomic_flag stop;
  const SignalWatcher signals(stop_signals(), [&](int /*signal*/) {
    stop.test_and_set();
    stop.notify_all();
  });
  const Path job_folders = state.empty() ? state : state / kJobFolders;
  const auto tensorboard = make_tensorboard_writer(job_folders);
  JobMetrics job_metrics{std::chrono::seconds(flags.metrics_linger)};
  JobTable jobs(state.empty() ? state : state / kJobDatabase, policy.most_queued,
                {tensorboard.get(), &job_metrics});
  const Artifacts artifacts(job_folders);
  NodeRegistry registry;
  std::atomic<bool> serving = false;
  const auto collect = [&](Scrape& scrape) {
    count_jobs(jobs, scrape);
    job_metrics.collect(scrape);
    registry.collect(scrape);
  };
  const auto targets = [&](const std::string& host) {
    return Page{registry.targets(asked_address(host), job_metrics.workers()), "application/json"};
  };
  const auto ready = [&](const std::string& /*host*/) {
    return readiness(serving, "the coordinator is starting or stopping");
  };
  const MetricsServer metrics("coordinator", metrics_listen, {}, collect,
                              {{"/targets", targets}, {"/readyz", ready}});
  Cluster cluster(policy, jobs, artifacts, registry, metrics.process());
  const Scheduler scheduler(cluster, jobs);

  // The node agent that `millrace serve` starts has a port of its own, so that it needs no
  // certificate.
  const std::string local_token = token_from_environment(kLocalTokenVariable);
  const auto local_nodes = make_node_service(cluster, jobs, artifacts, local_token);
  std::optional<RpcServer> local;
  if (!local_listen.empty() && !local_token.empty())
    local.emplace(Endpoint{parse_address(local_listen, "--local-listen")},
                  std::vector<grpc::Service*>{local_nodes.get()});

  enable_health_and_reflection();
  const auto job_service = make_job_service(cluster, jobs, artifacts, listen.token);
  const auto node_service = make_node_service(cluster, jobs, artifacts, listen.token);
  const RpcServer server(listen, {job_service.get(), node_service.get()});
  std::optional<GeneratedToken> made;
  if (makes_token)
    spdlog::info("the token is in {}",
                 made.emplace(server.address(), listen.token).file().native());
  server.set_serving(v1::JobService::service_full_name(), true);
  serving = true;
  spdlog::info("serving jobs on {} and metrics on {}, with the datasets in {} and the state in {}",
               server.address().text(), metrics.process().metrics_address(),
               policy.data_root.native(), state.native());
  service.announce(server.address().text() + (local ? " " + local->address().text() : ""));

  stop.wait(false);
  server.set_serving(v1::JobService::service_full_name(), false);
  serving = false;
  cluster.drain();
  return 0;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    return millrace::run(argc, argv);
  } catch (...) {
    return millrace::log_current_error();
  }
}

#include <unistd.h>

#include <atomic>

#include "base/file.h"
#include "base/signals.h"
#include "services/common/messages.h"
#include "services/common/metrics.h"
#include "services/common/service_main.h"
#include "services/coordinator/services.h"

namespace millrace {
namespace {

void collect(const JobTable& jobs, Scrape& scrape) {
  JobTable::Summary summary = jobs.summary();
  for (int number = v1::JOB_STATE_QUEUED; number <= v1::JobState_MAX; ++number) {
    const auto state = static_cast<v1::JobState>(number);
    scrape.gauge("jobs", "Jobs, by state.", summary.jobs[state], {{"state", name_of(state)}});
  }
  scrape.totals(summary.samplers, summary.trainers);
  for (const auto& [id, progress] : summary.running) {
    scrape.gauge("queue_depth", "A running job's batches that are ready and not yet taken.",
                 progress.queue_depth(), {{"job_id", id}});
    if (progress.steps() == 0) continue;
    scrape.gauge("loss", "The mean loss of a running job's recent training batch.", progress.loss(),
                 {{"job_id", id}});
  }
}

int run(int argc, char** argv) {
  CLI::App app("Takes Millrace's jobs over gRPC and gives them to a node.", "millrace-coordinator");
  std::string listen = "127.0.0.1:0";
  std::string metrics_listen;
  int ready_fd = -1;
  app.add_option("--listen", listen, "HOST:PORT for gRPC, on loopback")->capture_default_str();
  app.add_option("--ready-fd", ready_fd, "A descriptor to write the gRPC address to, once serving");
  if (const auto status = start_service(app, argc, argv, metrics_listen)) return *status;
  const Address address = parse_address(listen, "--listen");
  if (!address.is_loopback()) {
    fail(Kind::kInvalid, "--listen is {}, and this release serves jobs on loopback only.", listen);
  }

  std::atomic_flag stop;
  const SignalWatcher signals(stop_signals(), [&](int /*signal*/) {
    stop.test_and_set();
    stop.notify_all();
  });
  JobTable jobs;
  const MetricsServer metrics("coordinator", parse_address(metrics_listen, "--metrics-listen"), {},
                              [&](Scrape& scrape) { collect(jobs, scrape); });
  Cluster cluster(jobs, metrics.process());
  JobService job_service(cluster, jobs, token_from_environment());
  NodeService node_service(cluster, token_from_environment());
  const RpcServer server(address, {&job_service, &node_service});
  spdlog::info("serving jobs on {} and metrics on {}", server.address().text(),
               metrics.process().metrics_address());
  if (ready_fd >= 0) {
    const UniqueFd ready(ready_fd);
    const std::string text = server.address().text();
    if (write(ready_fd, text.data(), text.size()) < 0)
      fail_errno(Kind::kFailed, "write", "--ready-fd");
  }
  stop.wait(false);
  cluster.drain();
  return 0;
}

}  // namespace
}  // namespace millrace

int main(int argc, char** argv) {
  try {
    return millrace::run(argc, argv);
  } catch (...) {
    return millrace::report_current_error();
  }
}

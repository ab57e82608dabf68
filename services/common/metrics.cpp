#include "services/common/metrics.h"

#include <prometheus/collectable.h>
#include <prometheus/exposer.h>
#include <prometheus/metric_family.h>
#include <unistd.h>

#include <ctime>

#include "base/error.h"
#include "base/host.h"
#include "base/version.h"
#include "services/common/messages.h"
#include "worker/meter.h"

namespace millrace {
namespace {

class Collector : public prometheus::Collectable {
 public:
  Collector(std::string service, MetricLabels labels, std::function<void(Scrape&)> collect)
      : service_(std::move(service)), labels_(std::move(labels)), collect_(std::move(collect)) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const ProcessMemory memory = process_memory();
    Scrape common;
    common.gauge("millrace_build_info", "Always 1. The labels give the service and its release.", 1,
                 {{"service", service_}, {"version", version()}});
    common.gauge("process_resident_memory_bytes", "Resident memory, of every kind.",
                 memory.resident);
    common.gauge("millrace_process_private_memory_bytes",
                 "Resident memory that is neither shared nor a mapped file.", memory.own);
    common.gauge("millrace_process_shared_memory_bytes",
                 "Resident shared memory. Other processes count the same pages.", memory.shared);
    common.counter("process_cpu_seconds_total", "User and system CPU time.",
                   static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
    Scrape own;
    collect_(own);

    std::vector<prometheus::MetricFamily> families;
    for (const Scrape::Sample& sample : common.samples()) add(sample.name, sample, families);
    for (const Scrape::Sample& sample : own.samples()) {
      add(fmt::format("millrace_{}_{}", service_, sample.name), sample, families);
    }
    return families;
  }

 private:
  void add(const std::string& name, const Scrape::Sample& sample,
           std::vector<prometheus::MetricFamily>& families) const {
    using prometheus::MetricType;
    auto family = std::ranges::find(families, name, &prometheus::MetricFamily::name);
    if (family == families.end()) {
      const MetricType type = sample.is_counter ? MetricType::Counter : MetricType::Gauge;
      family = families.insert(family, {name, sample.help, type, {}});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    (sample.is_counter ? metric.counter.value : metric.gauge.value) = sample.value;
    for (const MetricLabels* labels : {&labels_, &sample.labels}) {
      for (const auto& [key, value] : *labels) metric.label.push_back({key, value});
    }
  }

  std::string service_;
  MetricLabels labels_;
  std::function<void(Scrape&)> collect_;
};

}  // namespace

void Scrape::throughput(const v1::Work& work, bool with_features) {
  counter("batches_total", "Batches, in every phase.", work.batches());
  counter("seeds_total", "Seed nodes in those batches.", work.seeds());
  counter("edges_total", "Sampled edges in those batches.", work.edges());
  if (with_features) {
    counter("feature_bytes_total", "Bytes read from the feature store.", work.feature_bytes());
    counter("cache_hits_total", "Reads of a row of features that the cache served.",
            work.cache_hits());
    counter("cache_misses_total", "Reads that the cache did not serve.", work.cache_misses());
    counter("cache_moved_bytes_total", "Bytes fetched for those from the tier below.",
            work.moved_bytes());
    if (const std::optional<double> rate = hit_rate(work))
      gauge("cache_hit_ratio", "The share of all reads so far that the cache served.", *rate);
  }
}

void Scrape::stages(const v1::Work& work) {
  for (const auto& [stage, seconds] : work.stage_seconds()) {
    if (stage == kStageNames[kWait]) {
      counter("wait_seconds_total", "Time spent waiting on the queue.", seconds);
    } else {
      counter("stage_seconds_total", "Time spent working, by stage.", seconds, {{"stage", stage}});
    }
  }
}

void Scrape::totals(const v1::Work& samplers, const v1::Work& trainers) {
  throughput(trainers, /*with_features=*/true);
  for (const auto& [role, work] : {std::pair("sampler", &samplers), {"trainer", &trainers}}) {
    counter("wait_seconds_total", "Time that workers spent waiting on the queue.",
            seconds_in(*work, kStageNames[kWait]), {{"role", role}});
  }
}

struct MetricsServer::State {
  std::string service;
  Address address;
  std::shared_ptr<Collector> collector;
  std::unique_ptr<prometheus::Exposer> exposer;
};

MetricsServer::MetricsServer(const std::string& service, const Address& listen, MetricLabels labels,
                             std::function<void(Scrape&)> collect)
    : state_(std::make_unique<State>(
          service, listen,
          std::make_shared<Collector>(service, std::move(labels), std::move(collect)))) {
  try {
    state_->exposer = std::make_unique<prometheus::Exposer>(listen.text());
  } catch (const std::exception&) {
    fail(Kind::kInvalid,
         "the {} cannot serve metrics on {}: the port is taken or privileged, or the host is not "
         "this one. Choose another, or port 0 for any free one.",
         service, listen.text());
  }
  state_->exposer->RegisterCollectable(state_->collector);
  state_->address.port = state_->exposer->GetListeningPorts().at(0);
}

MetricsServer::~MetricsServer() = default;

v1::Process MetricsServer::process(int rank) const {
  v1::Process process;
  process.set_role(state_->service);
  process.set_rank(rank);
  process.set_pid(getpid());
  process.set_metrics_address(state_->address.text());
  return process;
}

}  // namespace millrace

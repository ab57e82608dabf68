#include "services/telemetry/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <ctime>

#include "base/error.h"
#include "base/host.h"
#include "base/version.h"
#include "services/api/messages.h"
#include "worker/meter.h"

namespace millrace {
namespace {

Scrape process_metrics() {
  const ProcessMemory memory = process_memory();
  Scrape scrape;
  scrape.gauge("millrace_build_info", "Always 1. The labels give the release and its commit.", 1,
               {{"version", version()}, {"revision", revision()}});
  scrape.gauge("process_resident_memory_bytes", "Resident memory, of every kind.", memory.resident);
  scrape.gauge("millrace_process_private_memory_bytes",
               "Resident memory that is neither shared nor a mapped file.", memory.own);
  scrape.gauge("millrace_process_shared_memory_bytes",
               "Resident shared memory. Other processes count the same pages.", memory.shared);
  scrape.counter("process_cpu_seconds_total", "User and system CPU time.",
                 static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  return scrape;
}

Page exposition(const Scrape& scrape) {
  using prometheus::MetricType;
  std::vector<prometheus::MetricFamily> families;
  for (const Scrape::Sample& sample : scrape.samples()) {
    auto family = std::ranges::find(families, sample.name, &prometheus::MetricFamily::name);
    if (family == families.end()) {
      MetricType type = sample.is_counter ? MetricType::Counter : MetricType::Gauge;
      if (!sample.buckets.empty()) type = MetricType::Histogram;
      family = families.insert(family, {sample.name, sample.help, type, {}});
    }
    prometheus::ClientMetric& metric = family->metric.emplace_back();
    (sample.is_counter ? metric.counter.value : metric.gauge.value) = sample.value;
    for (const auto& [bound, count] : sample.buckets) {
      metric.histogram.bucket.push_back({count, bound});
      metric.histogram.sample_count = count;
      metric.histogram.sample_sum = sample.value;
    }
    for (const auto& [key, value] : sample.labels) metric.label.push_back({key, value});
  }
  return {prometheus::TextSerializer().Serialize(families),
          "text/plain; version=0.0.4; charset=utf-8"};
}

HttpServer serve_pages(const std::string& service, const Address& listen,
                       const MetricLabels& labels, const std::function<void(Scrape&)>& collect,
                       Pages pages) {
  pages["/healthz"] = [](const std::string& /*host*/) { return Page{"ok\n"}; };
  pages["/metrics"] = [=](const std::string& /*host*/) {
    Scrape own;
    collect(own);
    Scrape all;
    all.add("", labels, process_metrics());
    all.add(fmt::format("millrace_{}_", service), labels, own);
    return exposition(all);
  };
  try {
    return {listen, pages};
  } catch (const Error& error) {
    fail(error.kind(), "the {} cannot serve metrics on {}: {}", service, listen.text(),
         error.what());
  }
}

}  // namespace

void Scrape::add(const std::string& prefix, const MetricLabels& labels, const Scrape& part) {
  for (Sample sample : part.samples_) {
    sample.name.insert(0, prefix);
    sample.labels.insert(labels.begin(), labels.end());
    samples_.push_back(std::move(sample));
  }
}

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

void Scrape::stages(const v1::Work& work, bool with_waiting) {
  for (const auto& [stage, seconds] : work.stage_seconds()) {
    if (stage != kStageNames[kWait]) {
      counter("stage_seconds_total", "Time spent working, by stage.", seconds, {{"stage", stage}});
    } else if (with_waiting) {
      counter("wait_seconds_total", "Time spent waiting on the queue.", seconds);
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

MetricsServer::MetricsServer(std::string service, const Address& listen, const MetricLabels& labels,
                             const std::function<void(Scrape&)>& collect, Pages other_pages)
    : service_(std::move(service)),
      server_(serve_pages(service_, listen, labels, collect, std::move(other_pages))) {}

v1::Process MetricsServer::process(int rank) const {
  v1::Process process;
  process.set_role(service_);
  process.set_rank(rank);
  process.set_pid(getpid());
  process.set_metrics_address(server_.address().text());
  return process;
}

Page readiness(bool ready, const std::string& why_not) {
  return ready ? Page{"ok\n"} : Page{.text = why_not + "\n", .status = 503};
}

}  // namespace millrace

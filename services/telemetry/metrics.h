#pragma once

#include <functional>
#include <map>

#include <string>
#include <vector>

#include "millrace/v1/job.pb.h"
#include "services/telemetry/http_server.h"

namespace millrace {

using MetricLabels = std::map<std::string, std::string>;

/// The values that a service gives to one scrape. Names are prefixed with "millrace_SERVICE_".
class Scrape {
 public:
  struct Sample {
    bool is_counter = false;
    std::string name;
    std::string help;
    double value = 0;
    MetricLabels labels;
    /// Of a histogram: each upper bound, and the count up to that. The value is then their sum.
    std::vector<std::pair<double, std::uint64_t>> buckets = {};
  };

  template <class Number>
  void gauge(std::string name, std::string help, Number value, MetricLabels labels = {}) {
    samples_.push_back(
        {false, std::move(name), std::move(help), static_cast<double>(value), std::move(labels)});
  }

  template <class Number>
  void counter(std::string name, std::string help, Number value, MetricLabels labels = {}) {
    samples_.push_back(
        {true, std::move(name), std::move(help), static_cast<double>(value), std::move(labels)});
  }

  /// The last bound is infinite.
  void histogram(std::string name, std::string help, double sum,
                 std::vector<std::pair<double, std::uint64_t>> buckets) {
    samples_.push_back({false, std::move(name), std::move(help), sum, {}, std::move(buckets)});
  }

  /// The counters of batches, seeds and edges, and of features and their cache if `with_features`.
  void throughput(const v1::Work& work, bool with_features);

  /// Workers' time, by stage.
  void stages(const v1::Work& work, bool with_waiting);

  /// The throughput and the waiting of a host's or a cluster's workers, all jobs together.
  void totals(const v1::Work& samplers, const v1::Work& trainers);

  /// Adds the samples of one part of the service, such as a job, with a prefix and its labels.
  void add(const std::string& prefix, const MetricLabels& labels, const Scrape& part);

  const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::vector<Sample> samples_;
};

/// Serves /metrics: the process's memory and CPU time, and what `collect` adds. Values are read
/// when scraped, on the server's thread, so the work that they measure pays nothing for them.
/// It also serves /healthz, and `other_pages`.
class MetricsServer {
 public:
  MetricsServer(std::string service, const Address& listen, const MetricLabels& labels,
                const std::function<void(Scrape&)>& collect, Pages other_pages = {});

  /// This process, with the address that it serves on.
  v1::Process process(int rank = 0) const;

 private:
  std::string service_;
  HttpServer server_;
};

/// The answer to /readyz.
Page readiness(bool ready, const std::string& why_not);

}  // namespace millrace

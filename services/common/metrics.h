#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "millrace/v1/job.pb.h"
#include "services/common/address.h"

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

  /// The counters of batches, seeds and edges, and of features and their cache if `with_features`.
  void throughput(const v1::Work& work, bool with_features);

  /// A worker's time, by stage.
  void stages(const v1::Work& work);

  /// The throughput and the waiting of a host's or a cluster's workers, all jobs together.
  void totals(const v1::Work& samplers, const v1::Work& trainers);

  const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::vector<Sample> samples_;
};

/// Serves /metrics: the process's memory and CPU time, and what `collect` adds. Values are read
/// when scraped, on the server's thread, so the work that they measure pays nothing for them.
class MetricsServer {
 public:
  MetricsServer(const std::string& service, const Address& listen, MetricLabels labels,
                std::function<void(Scrape&)> collect);
  ~MetricsServer();

  /// This process, with the address that it serves on.
  v1::Process process(int rank = 0) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace

#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/clock.h"
#include "millrace/v1/node_service.pb.h"
#include "services/telemetry/metrics.h"

namespace millrace {

/// The node agents as Prometheus should see them: where to scrape those that are there, and which
/// were lost. Any thread may call it.
class NodeRegistry {
 public:
  /// `peer` is gRPC's name for the other end of the agent's stream.
  void on_join(const std::string& node, const v1::JoinRequest::Hello& hello,
               const std::string& peer);

  /// One that was lost stays in the metrics for an hour, or until it joins again, which it may do
  /// before it is missed, and so under another name.
  void on_leave(const std::string& node, bool lost);

  void collect(Scrape& scrape);

  /// The answer to Prometheus's HTTP service discovery, for a client that reached the coordinator
  /// at `asked`. What listens on another host's loopback is left out.
  std::string targets(const Address& asked, const std::vector<v1::Process>& workers) const;

 private:
  struct Joined {
    std::string asked_name;
    std::string metrics_address;
    Address peer;
    Deadline since = Clock::now();
  };

  mutable std::mutex mutex_;
  std::map<std::string, Joined> joined_;
  std::map<std::string, Deadline> lost_;  ///< With the time at which each is forgotten.
};

}  // namespace millrace

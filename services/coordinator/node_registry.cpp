#include "services/coordinator/node_registry.h"

#include <absl/strings/numbers.h>

#include <absl/strings/str_replace.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>

namespace millrace {
namespace {

/// "HOST:PORT", as a node agent or gRPC gives it.
Address split_address(const std::string& text) {
  const std::size_t colon = text.rfind(':');
  Address address{text.substr(0, colon), 0};
  if (!absl::SimpleAtoi(text.substr(colon + 1), &address.port)) address.port = 0;
  return address;
}

std::optional<Address> reach(Address listen, const Address& peer, const Address& asked) {
  if (listen.is_wildcard()) listen.host = peer.is_loopback() ? asked.host : peer.host;
  if (listen.is_loopback() && !(peer.is_loopback() && asked.is_loopback())) return std::nullopt;
  return listen;
}

}  // namespace

void NodeRegistry::on_join(const std::string& node, const v1::JoinRequest::Hello& hello,
                           const std::string& peer) {
  // As in "ipv6:%5B::1%5D:4711".
  const Address from = split_address(
      absl::StrReplaceAll(peer.substr(peer.find(':') + 1), {{"%5B", "["}, {"%5D", "]"}}));
  if (!from.is_loopback() && split_address(hello.metrics_address()).is_loopback()) {
    spdlog::info(
        "node {} serves metrics only to its own host, so /targets leaves it out. Its "
        "--metrics-listen changes that",
        node);
  }
  const std::scoped_lock lock(mutex_);
  joined_[node] = {hello.name(), hello.metrics_address(), from};
  lost_.erase(node);
}

void NodeRegistry::on_leave(const std::string& node, bool lost) {
  constexpr std::size_t kMostLost = 256;
  const std::scoped_lock lock(mutex_);
  const Joined gone = joined_.extract(node).mapped();
  const bool replaced = std::ranges::any_of(joined_, [&](const auto& entry) {
    return entry.second.asked_name == gone.asked_name && entry.second.since > gone.since;
  });
  if (lost && !replaced) lost_[node] = Clock::now() + std::chrono::hours(1);
  if (lost_.size() > kMostLost)
    lost_.erase(std::ranges::min_element(lost_, {}, [](const auto& each) { return each.second; }));
}

void NodeRegistry::collect(Scrape& scrape) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(lost_, [](const auto& entry) { return entry.second < Clock::now(); });
  const auto show = [&](const std::string& node, bool up) {
    scrape.gauge("node_up", "1 for a node that has joined, and 0 for one lost in the last hour.",
                 up, {{"node", node}});
  };
  for (const auto& [node, where] : joined_) show(node, true);
  for (const auto& [node, until] : lost_) show(node, false);
}

std::string NodeRegistry::targets(const Address& asked,
                                  const std::vector<v1::Process>& workers) const {
  using Json = nlohmann::json;
  Json groups = Json::array();
  const auto add = [&](const Address& address, const MetricLabels& labels) {
    groups.push_back({{"targets", Json::array({address.text()})}, {"labels", labels}});
  };
  add(asked, {{"component", "coordinator"}});
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, node] : joined_) {
    if (const auto address = reach(split_address(node.metrics_address), node.peer, asked))
      add(*address, {{"component", "node"}, {"node", name}});
  }
  for (const v1::Process& worker : workers) {
    const auto node = joined_.find(worker.node());
    if (node == joined_.end()) continue;
    if (const auto address =
            reach(split_address(worker.metrics_address()), node->second.peer, asked))
      add(*address, {{"component", worker.role()}, {"node", worker.node()}});
  }
  return groups.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace millrace

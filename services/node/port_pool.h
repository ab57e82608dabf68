#pragma once

#include <map>
#include <memory>
#include <optional>

#include "services/rpc/address.h"

namespace millrace {

/// Deals out the ports for workers' metrics. Only the node agent's main thread may call it.
class PortPool {
 public:
  explicit PortPool(std::optional<PortRange> range) : range_(range) {}

  /// The lowest port that nobody holds, until the result is destroyed. It is 0, which is any free
  /// one, if there is no range or nothing is left of it.
  std::shared_ptr<const int> take() {
    for (int port = range_ ? range_->first : 1; range_ && port <= range_->last; ++port) {
      if (!held_[port].expired()) continue;
      auto lease = std::make_shared<const int>(port);
      held_[port] = lease;
      return lease;
    }
    return std::make_shared<const int>(0);
  }

 private:
  std::optional<PortRange> range_;
  std::map<int, std::weak_ptr<const int>> held_;
};

}  // namespace millrace

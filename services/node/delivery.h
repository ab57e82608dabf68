#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "base/file.h"
#include "services/node/errand.h"

namespace millrace {

/// The folder in the node's state where this attempt of a job writes.
Path working_folder(const Path& state, const std::string& job_id, std::uint64_t restarts);

/// Removes the working folders of nodes that were killed. Their jobs have been queued again.
void sweep_working_folders(const Path& state);

/// Copies a job's working folder to the coordinator in the background, so that its files outlast
/// this node. Only the node's main thread may call it.
class Delivery {
 public:
  using Send = std::function<void(const Path& file, const std::stop_token& stop)>;

  Delivery(Path folder, Send send, std::function<void()> wake)
      : folder_(std::move(folder)), send_(std::move(send)), wake_(std::move(wake)) {}

  /// Has the folder copied as it is now, or later.
  void request() { wanted_ = true; }

  /// Returns whether nothing is left to do.
  bool poll();

  /// Removes the folder, once nothing is left to do. If the last copy failed, moves it aside
  /// instead, and throws an error that says where.
  void finish() const;

 private:
  Path folder_;
  Send send_;
  std::function<void()> wake_;
  bool wanted_ = false;
  std::optional<Error> failure_;
  Errand<void> copying_;
};

}  // namespace millrace

#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.h"
#include "services/coordinator/job_observer.h"
#include "services/telemetry/event_file.h"

namespace millrace {

/// Writes each running job's curves for TensorBoard, in a new file for each attempt. The
/// coordinator does, and not a node agent, so that a server's can be followed where they will stay.
class TensorBoardWriter : public JobObserver {
 public:
  /// Each job has a folder in `root`. If that is empty, they go to the job's `out_dir`.
  explicit TensorBoardWriter(Path root) : root_(std::move(root)) {}

  void on_event(const v1::Job& job, const v1::JobEvent& event) override;
  void on_progress(const std::string& id, const v1::Progress& progress) override;

 private:
  struct Run {
    Path folder;
    std::optional<EventFile> file = {};
    std::uint64_t last_epoch_step = 0;
    bool training = false;  ///< From the start of its trainers to their rollback.
    /// The step that they started from, until their first point is written.
    std::optional<std::uint64_t> start = 0;
    v1::Progress last = {};  ///< As of `since_last`.
    Stopwatch since_last = {};
  };
  using Runs = std::map<std::string, Run>;

  /// If that fails, the attempt goes on without curves.
  void add(Runs::iterator entry, std::uint64_t step, const EventFile::Points& points);

  Path root_;
  std::mutex mutex_;
  Runs runs_;
};

}  // namespace millrace

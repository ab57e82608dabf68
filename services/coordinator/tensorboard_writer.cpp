#include <spdlog/spdlog.h>

#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "services/api/job_state.h"
#include "services/coordinator/job_observer.h"
#include "services/telemetry/event_file.h"

namespace millrace {
namespace {

EventFile::Points points_of(const google::protobuf::Map<std::string, double>& metrics,
                            std::string_view split) {
  EventFile::Points points;
  for (const auto& [name, value] : metrics) points[fmt::format("{}/{}", name, split)] = value;
  return points;
}

EventFile::Points points_of(const v1::Epoch& epoch) {
  EventFile::Points points{{"loss/train", epoch.train_loss()},
                           {"epoch", static_cast<double>(epoch.epoch())}};
  if (epoch.has_train_accuracy()) points["accuracy/train"] = epoch.train_accuracy();
  points.merge(points_of(epoch.valid_measures(), "valid"));
  return points;
}

/// Writes each running job's curves for TensorBoard, in a new file for each attempt. The
/// coordinator does, and not a node agent, so that a server's can be followed where they will stay.
class TensorBoardWriter : public JobObserver {
 public:
  explicit TensorBoardWriter(Path root) : root_(std::move(root)) {}

  void on_event(const v1::Job& job, const v1::JobEvent& event) override {
    const std::scoped_lock lock(mutex_);
    if (event.has_loaded())
      runs_[job.id()] = {root_.empty() ? Path(job.spec().out_dir()) : root_ / job.id()};
    const auto entry = runs_.find(job.id());
    if (entry == runs_.end()) return;
    Run& run = entry->second;
    if (!is_active(job.state())) {
      runs_.erase(entry);
    } else if (event.restarted().rollback()) {
      run.training = false;
      run.start = 0;
    } else if (event.has_resumed()) {
      run.start = event.resumed();
    } else if (event.process().role() == "trainer" && event.process().node() == job.node()) {
      run.training = true;
      run.last = job.progress();
      run.since_last.lap();
    } else if (event.has_epoch() && run.training) {
      run.last_epoch_step = event.epoch().steps();
      add(entry, event.epoch().steps(), points_of(event.epoch()));
    } else if (!event.saved().test_measures().empty()) {
      add(entry, run.last_epoch_step, points_of(event.saved().test_measures(), "test"));
    }
  }

  void on_progress(const std::string& id, const v1::Progress& progress) override {
    constexpr double kSecondsBetweenPoints = 1;
    const std::scoped_lock lock(mutex_);
    const auto entry = runs_.find(id);
    if (entry == runs_.end()) return;
    Run& run = entry->second;
    if (!run.training || progress.timed_steps() <= run.last.timed_steps() ||
        run.since_last.seconds() < kSecondsBetweenPoints)
      return;
    const v1::Progress last = std::exchange(run.last, progress);
    const double seconds = run.since_last.lap();
    const auto steps = static_cast<double>(progress.timed_steps() - last.timed_steps());
    const auto edges = static_cast<double>(progress.trainers().edges() - last.trainers().edges());
    add(entry, progress.steps(),
        {{"loss/batch", progress.loss()},
         {"speed/steps_per_second", steps / seconds},
         {"speed/edges_per_second", edges / seconds}});
  }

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
  void add(Runs::iterator entry, std::uint64_t step, const EventFile::Points& points) {
    Run& run = entry->second;
    try {
      if (!run.file) {
        create_folder(run.folder);
        if (run.start == 0) remove_event_files(run.folder);
        run.file.emplace(run.folder);
      }
      if (const auto start = std::exchange(run.start, {})) run.file->start_from(*start);
      run.file->add(step, points);
    } catch (...) {
      spdlog::warn("job {} goes on without TensorBoard's curves: {}", entry->first,
                   current_error().what());
      runs_.erase(entry);
    }
  }

  Path root_;
  std::mutex mutex_;
  Runs runs_;
};

}  // namespace

std::unique_ptr<JobObserver> make_tensorboard_writer(Path root) {
  return std::make_unique<TensorBoardWriter>(std::move(root));
}

}  // namespace millrace

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/file.h"
#include "services/node/background_task.h"

namespace millrace {

/// Copies what is new in a job's working folder to the coordinator in the background, so that it
/// outlasts this node agent. Only the agent's main thread may call it.
class ArtifactUploader {
 public:
  using Send = std::function<void(const InputFile& file, const std::stop_token& stop)>;

  /// `results` are the job's files besides its checkpoints, in the order to send them. `warn` is
  /// told of a checkpoint that could not be stored, which fails no job.
  ArtifactUploader(Path folder, std::vector<Path> results, Send send, Warn warn,
                   std::function<void()> wake)
      : folder_(std::move(folder)),
        results_(std::move(results)),
        send_(std::move(send)),
        warn_(std::move(warn)),
        wake_(std::move(wake)) {}

  /// Has the newest checkpoint copied, or that and the job's other files, as they are now or later.
  void request_checkpoint() { wanted_ = true; }
  void request_all() { wanted_ = with_results_ = true; }

  /// Gives up on the coordinator.
  void abandon();

  /// Makes the next failure the last.
  void stop_retrying() { retries_ = false; }

  /// Whether it waits to try again, as it does for a few seconds after any failure, and for as long
  /// as the coordinator's disk is full.
  bool is_waiting() const { return failure_ && wanted_; }

  /// Returns whether nothing is left to do.
  bool poll();

  /// Removes the folder, once nothing is left to do. If the coordinator has gone, leaves it to be
  /// uploaded later, and throws Error{Kind::kCancelled}. If that could not store the files, sets
  /// the folder aside, and throws an error that says where. A job that `may_go_on` also keeps it,
  /// with a warning, for a checkpoint that is nowhere else.
  void finish(bool may_go_on) const;

 private:
  void on_failure(const Error& error);

  /// Returns why the checkpoint was not stored, if it was not.
  std::optional<Error> copy(bool with_results, const std::stop_token& stop);
  void send_if_new(const Path& path, const std::stop_token& stop);

  Path folder_;
  std::vector<Path> results_;
  Send send_;
  Warn warn_;
  std::function<void()> wake_;
  bool wanted_ = false;
  bool with_results_ = false;
  bool warned_ = false;
  bool refused_ = false;  ///< The newest checkpoint was.
  bool abandoned_ = false;
  bool retries_ = true;
  int failures_ = 0;  ///< In a row.
  Deadline next_try_;
  std::optional<Error> failure_;
  std::map<std::string, std::string>
      sent_;  ///< Stamps by extension, for the background task alone.
  BackgroundTask<std::optional<Error>> copying_;
};

}  // namespace millrace

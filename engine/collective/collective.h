#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/child_process.h"

namespace millrace {

/// How one member finds the others, and learns that it should stop waiting for them.
struct Group {
  int rank = 0;
  int size = 1;
  /// Gives this rank's bytes and waits for every rank's, in rank order.
  std::function<std::vector<std::string>(const std::string&)> allgather;
  /// Polled during every wait. Whoever watches the members makes it true when one dies.
  std::function<bool()> abandoned;
  std::chrono::milliseconds timeout = std::chrono::minutes(30);

  // An aborted NCCL kernel stops waiting and goes on sending, so the others' sums may end without
  // an error and be wrong. A member therefore announces its abort first, to those on its host.
  std::function<void()> announce_abort = [] {};
  std::function<bool()> abort_announced = [] { return false; };
  /// How long the members on other hosts take to learn of a failure. A member gives its sums that
  /// long to end before it aborts.
  std::chrono::milliseconds notice{0};
};

/// Sums across a job's trainers. Every rank gets the same bits, and the same bits on every run.
/// This base class serves a group of one, which has nothing to add.
///
/// Waits throw Error{Kind::kCancelled} once the group is abandoned, and Error{Kind::kTimeout} after
/// its timeout or when a peer cannot be reached. Only `abort` may be called after either.
class Collective {
 public:
  explicit Collective(Group group) : group_(std::move(group)) {}
  Collective(const Collective&) = delete;
  Collective& operator=(const Collective&) = delete;
  virtual ~Collective() = default;

  /// Sums values in the trainer's device. On a GPU it only queues that on the reduce stream,
  /// after what the compute stream has now.
  virtual void sum_gradient(std::span<float> /*values*/) {}

  /// These two sum values in the host's memory, and wait for the result.
  virtual void sum(std::span<double> /*values*/) {}
  virtual void sum_rows(std::span<float> /*values*/) {}

  /// Waits for the sums that are queued.
  virtual void await_sums() {}

  /// Releases everything, together with the other ranks.
  virtual void leave() {}

  /// Gives up without the other ranks, so that no queued work waits for them any more. Returns
  /// false if that cut a sum short, in which case the work queued after it has used wrong values.
  virtual bool abort() noexcept { return true; }

  /// Polls `done`, for work that may be waiting on the other ranks. `action` follows "could not".
  /// It returns only if that work rests on whole sums.
  void await(const std::function<bool()>& done, std::string_view action);

 protected:
  const Group& group() const { return group_; }

 private:
  /// Called during every wait, to move the library on and to throw what it has found wrong.
  virtual void attend(std::string_view /*action*/) {}
  /// Whether the sums that have ended are whole.
  virtual bool trusts_sums() const { return true; }

  Group group_;
};

/// For trainers on the CPU. Without `leave`, UCC's resources stay until the process ends: releasing
/// them would wait for ranks that may be dead.
std::unique_ptr<Collective> make_ucc_collective(const Group& group);

/// For trainers that have each selected a GPU of their own.
std::unique_ptr<Collective> make_nccl_collective(const Group& group);

std::string ucc_version();
std::string nccl_version();

/// What a member's process must be started with, since the libraries read some of it as they load.
/// With the name of a network `interface`, the members may be on several hosts.
Environment collective_environment(const std::string& interface = "");

}  // namespace millrace

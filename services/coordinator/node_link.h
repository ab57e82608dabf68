#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>

#include "base/clock.h"
#include "millrace/v1/node_service.pb.h"
#include "services/rpc/send_queue.h"

namespace millrace {

/// The coordinator's end of one node agent's stream. Any thread may call it.
class NodeLink {
 public:
  /// The wait for an answer starts at `timeout`, and grows for an agent that proves slower.
  /// `hang_up` ends its stream, and is not called after `close`.
  NodeLink(std::string name, v1::JoinRequest::Hello hello, Clock::duration timeout,
           std::function<void()> hang_up)
      : name_(std::move(name)),
        hello_(std::move(hello)),
        hang_up_(std::move(hang_up)),
        timeout_(timeout) {}

  const std::string& name() const { return name_; }
  const v1::JoinRequest::Hello& hello() const { return hello_; }
  SendQueue<v1::JoinResponse>& outbox() { return outbox_; }
  std::chrono::system_clock::time_point join_time() const { return join_time_; }

  /// The name that it asked for, and its data root. Unlike `name`, this does not depend on the
  /// order in which agents join.
  std::string site() const {
    return hello_.name() + (hello_.data_root().empty() ? "" : " with " + hello_.data_root());
  }

  // These two wait for the agent's answer, and throw its refusal, or Error{Kind::kTimeout} if none
  // comes.
  v1::Survey survey(const v1::JobSpec& spec);
  v1::Plan plan(const v1::Order& order);

  void on_answer(const v1::JoinRequest::Answer& answer);
  void on_leaving() { leaving_ = left_cleanly_ = true; }
  bool left_cleanly() const { return left_cleanly_; }

  /// Has the stream ended, whether or not the agent is still there.
  void drop();

  /// Ends every wait for an answer.
  void close();

  /// Not once it is leaving, nor from a question that it has left unanswered to its next answer.
  bool ready() const { return !leaving_ && !silent_; }

 private:
  v1::JoinRequest::Answer ask(v1::JoinResponse question);

  std::string name_;
  v1::JoinRequest::Hello hello_;
  std::function<void()> hang_up_;
  SendQueue<v1::JoinResponse> outbox_;
  std::chrono::system_clock::time_point join_time_ = std::chrono::system_clock::now();
  std::atomic<bool> leaving_ = false;
  std::atomic<bool> left_cleanly_ = false;
  std::atomic<bool> silent_ = false;
  std::mutex mutex_;
  Clock::duration timeout_;
  Deadline unanswered_since_;  ///< While it is silent.
  bool closed_ = false;
  std::uint64_t last_question_ = 0;
  std::map<std::uint64_t, std::promise<v1::JoinRequest::Answer>> awaited_;
};

}  // namespace millrace

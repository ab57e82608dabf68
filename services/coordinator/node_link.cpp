#include "services/coordinator/node_link.h"

#include <algorithm>

#include "services/api/messages.h"

namespace millrace {

v1::Survey NodeLink::survey(const v1::JobSpec& spec) {
  v1::JoinResponse question;
  *question.mutable_survey()->mutable_spec() = spec;
  return ask(std::move(question)).survey();
}

v1::Plan NodeLink::plan(const v1::Order& order) {
  v1::JoinResponse question;
  *question.mutable_plan() = order;
  return ask(std::move(question)).plan();
}

v1::JoinRequest::Answer NodeLink::ask(v1::JoinResponse question) {
  const auto gone = [&] { fail(Kind::kTimeout, "node {} has left.", name_); };
  std::unique_lock lock(mutex_);
  if (closed_) gone();
  const std::uint64_t number = ++last_question_;
  std::future<v1::JoinRequest::Answer> awaited = awaited_[number].get_future();
  question.set_question(number);
  outbox_.send(std::move(question));
  const Deadline asked = Clock::now();
  const Deadline deadline = asked + timeout_;
  lock.unlock();

  awaited.wait_until(deadline);
  lock.lock();
  if (closed_) gone();
  if (awaited_.erase(number) > 0) {
    if (!silent_.exchange(true)) unanswered_since_ = asked;
    fail(Kind::kTimeout, "node {} does not answer. Is its host or the dataset's file system stuck?",
         name_);
  }
  lock.unlock();
  v1::JoinRequest::Answer answer = awaited.get();
  if (answer.has_failure()) throw from_message(answer.failure());
  return answer;
}

void NodeLink::on_answer(const v1::JoinRequest::Answer& answer) {
  const std::scoped_lock lock(mutex_);
  constexpr Clock::duration kLongestTimeout = std::chrono::minutes(1);
  if (silent_.exchange(false))
    timeout_ = std::clamp(2 * (Clock::now() - unanswered_since_), timeout_, kLongestTimeout);
  if (const auto awaited = awaited_.extract(answer.question())) awaited.mapped().set_value(answer);
}

void NodeLink::drop() {
  const std::scoped_lock lock(mutex_);
  leaving_ = true;
  if (!closed_) hang_up_();
}

void NodeLink::close() {
  const std::scoped_lock lock(mutex_);
  leaving_ = closed_ = true;
  awaited_.clear();
  outbox_.close();
}

}  // namespace millrace

#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <utility>

namespace millrace {

/// Messages on their way into a stream. Sending never waits for the peer, so one that has stalled
/// holds up only the thread that pumps. It is for streams whose keep-alive bounds such a stall.
template <class Message>
class SendQueue {
 public:
  void send(Message message) {
    const std::scoped_lock lock(mutex_);
    if (!closed_) pending_.push_back(std::move(message));
    changed_.notify_one();
  }

  /// Later messages are dropped.
  void close() {
    const std::scoped_lock lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  /// Writes the messages in order, until the queue is closed and empty. A write that fails is for
  /// the stream's reader to notice.
  template <class Stream>
  void pump(Stream& stream) {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return closed_ || !pending_.empty(); });
      if (pending_.empty()) return;
      const std::deque<Message> batch = std::exchange(pending_, {});
      lock.unlock();
      for (const Message& message : batch) stream.Write(message);
    }
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Message> pending_;
  bool closed_ = false;
};

}  // namespace millrace

#pragma once

#include <functional>
#include <mutex>

namespace millrace {

/// The sending half of a stream, for use from several threads and after the stream has gone.
template <class Message>
class Outbox {
 public:
  template <class Stream>
  explicit Outbox(Stream* stream)
      : write_([stream](const Message& message) { stream->Write(message); }) {}

  /// A message to a peer that has gone is dropped: the stream's reader is the one to notice.
  void send(const Message& message) {
    const std::scoped_lock lock(mutex_);
    if (write_) write_(message);
  }

  /// Must be called before the stream ends.
  void close() {
    const std::scoped_lock lock(mutex_);
    write_ = nullptr;
  }

 private:
  std::mutex mutex_;
  std::function<void(const Message&)> write_;
};

}  // namespace millrace

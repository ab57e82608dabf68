#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/file.h"

namespace millrace::importers {

/// Writes a file of T from start to end, through a buffer.
template <class T>
class Appender {
 public:
  explicit Appender(const Path& path) : file_(path) {}

  void add(T value) {
    buffer_.push_back(value);
    if (buffer_.size() == kMiB / sizeof(T)) flush();
  }

  /// Syncs the file, and returns the number of values in it.
  std::uint64_t finish() {
    flush();
    file_.sync();
    return written_;
  }

 private:
  void flush() {
    file_.write(written_, std::span(buffer_));
    written_ += buffer_.size();
    buffer_.clear();
  }

  OutputFile file_;
  std::vector<T> buffer_;
  std::uint64_t written_ = 0;
};

}  // namespace millrace::importers

#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/file.h"

namespace millrace::importers {

/// Writes a file of T from start to end, through a buffer. Long runs of zeros stay holes.
template <class T>
class Appender {
 public:
  explicit Appender(const Path& path) : file_(path) {}

  void add(T value) {
    if (buffer_.size() == kMiB / sizeof(T)) flush(/*is_last=*/false);
    buffer_.push_back(value);
  }

  /// Syncs the file, and returns the number of values in it.
  std::uint64_t finish() {
    flush(/*is_last=*/true);
    file_.sync();
    return written_;
  }

 private:
  void flush(bool is_last) {
    if (is_last || std::ranges::any_of(buffer_, [](T value) { return value != T{}; }))
      file_.write(written_, std::span(buffer_));
    written_ += buffer_.size();
    buffer_.clear();
  }

  OutputFile file_;
  std::vector<T> buffer_;
  std::uint64_t written_ = 0;
};

}  // namespace millrace::importers

#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace millrace {

/// Zeroed private memory in huge pages, which the kernel supplies as each is first touched.
class HugeBuffer {
 public:
  /// `purpose` completes the error "out of memory: cannot take 3 GB for ...".
  HugeBuffer(std::size_t bytes, std::string_view purpose);
  HugeBuffer(const HugeBuffer&) = delete;
  HugeBuffer& operator=(const HugeBuffer&) = delete;
  ~HugeBuffer();

  template <class T>
  std::span<T> as() const {
    return {static_cast<T*>(data_), bytes_ / sizeof(T)};
  }

 private:
  std::size_t bytes_;
  void* data_;
};

}  // namespace millrace

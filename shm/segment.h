#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "base/file.h"

namespace millrace {

/// Creates `bytes` of zeroed shared memory, all reserved now, in huge pages where the kernel has
/// them. It has no name in any file system: processes inherit the descriptor, and the memory goes
/// when the last of them does. `label` appears in errors and in /proc/PID/maps.
UniqueFd create_segment(const std::string& label, std::uint64_t bytes,
                        const std::stop_token& stop = {});

/// Whether `fd` is such a segment, and not a file.
bool is_segment(int fd);

enum class Access : std::uint8_t { kRead, kWrite };

/// The whole of a segment, or of a regular file, mapped into this process.
class Mapping {
 public:
  /// Of nothing.
  Mapping();
  /// `fd` may be closed afterwards.
  Mapping(int fd, Access access);
  Mapping(Mapping&& other) noexcept;
  Mapping& operator=(Mapping&& other) noexcept;
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }

  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(bytes_.data()), bytes_.size() / sizeof(T)};
  }

 private:
  struct Region;
  std::unique_ptr<Region> region_;
  std::span<std::byte> bytes_;
};

}  // namespace millrace

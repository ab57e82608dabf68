#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/error.h"

namespace millrace::gpu {

/// What GPU memory is for.
enum class Use : std::uint8_t { kGraph, kSampler, kCache, kBatches, kWorkspace, kLibraries };

/// Throws the report of a GPU that has run out: `asked` ("3 GB"), what holds the
/// rest, and the flags that help.
[[noreturn]] void fail_out_of_memory(std::string_view asked, Use use);

/// Uninitialised GPU memory, aligned to 256 bytes.
class Buffer {
 public:
  Buffer(std::uint64_t bytes, Use use);
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer();

  /// Only kernels and copies may follow these addresses.
  template <class T = std::byte>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(memory_.data()), memory_.size() / sizeof(T)};
  }

 private:
  std::span<std::byte> memory_;
  Use use_;
};

/// Keeps host memory pinned, if it can be: kernels can then read it, and copies of it are faster
/// and leave the host free. Of a process's pins that fail, the first gives a warning.
class Pin {
 public:
  Pin(std::span<std::byte> memory, const Warn& warn);
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

  /// The memory's address for kernels, or null if it is not pinned.
  const std::byte* on_gpu() const { return on_gpu_; }

 private:
  void release_pieces() noexcept;

  std::byte* memory_;
  std::uint64_t pinned_ = 0;
  std::byte* on_gpu_ = nullptr;
};

}  // namespace millrace::gpu

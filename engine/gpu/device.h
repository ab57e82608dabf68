#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// Where a worker runs: the CPU, or a GPU by its number under CUDA_VISIBLE_DEVICES.
struct Device {
  int gpu = -1;

  bool is_gpu() const { return gpu >= 0; }
  auto operator<=>(const Device&) const = default;
};

constexpr Device kCpu;

inline bool has_gpu(const std::vector<Device>& devices) {
  return std::ranges::any_of(devices, &Device::is_gpu);
}

/// "cpu" or "cuda:1".
std::string name_of(Device device);

/// Reads what `name_of` writes, in any letter case, or a bare number. `flag` is for the error.
Device parse_device(std::string_view text, std::string_view flag);

struct Gpu {
  Device device;
  std::string name;
  std::string uuid;
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;
  bool taken = false;  ///< Another job holds it.

  /// "cuda:1 (NVIDIA H100)".
  std::string title() const;
};

constexpr const char* kNoCuda = "this build of Millrace has no CUDA. Run `./dev build --cuda`.";

struct GpuList {
  std::vector<Gpu> gpus;
  std::string why_none;  ///< If there is no GPU: the cause, and what to do.

  /// Throws Error{Kind::kInvalid} if there is no such GPU.
  const Gpu& at(Device device) const;
};

/// The GPUs that this process may use, with the memory that is free now. It takes none of that
/// memory, but it starts the driver, which a child forked afterwards cannot use before it execs.
GpuList list_gpus();

/// The versions of this build's CUDA runtime and of the host's driver, in words.
std::string cuda_versions();

/// Makes this the GPU of all the process's work. Call it once, on the thread that will do it.
void select_gpu(Device device);

/// The GPU memory that this process has allocated, without CUDA's and libtorch's own.
std::uint64_t gpu_bytes_held();

}  // namespace millrace

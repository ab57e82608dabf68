#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "engine/gpu/device.h"

/// All that Millrace asks of the CUDA runtime, for the GPU that `select_gpu` chose. The tests have
/// a second implementation on the host, under which the rest of the GPU code runs unchanged.
namespace millrace::gpu {

/// A step's kernels and libtorch queue their work on kCompute, CUDA's default stream. The next
/// batch comes in on kCopy, and NCCL sums on kReduce. They wait for each other only through events.
enum class Stream : std::uint8_t { kCompute, kCopy, kReduce };

/// Its cudaStream_t.
void* native_handle(Stream stream);

/// The selected GPU, with its free memory as of now.
Gpu current();

/// libtorch's name for the selected GPU.
std::string torch_device();

/// Returns null if the GPU has no room.
std::byte* allocate(std::uint64_t bytes);
void release(std::byte* memory) noexcept;

/// What another process opens some of this GPU's memory by.
using MemoryHandle = std::array<std::byte, 64>;

/// `memory` is from `allocate`. Returns nothing where the driver does not share memory.
std::optional<MemoryHandle> share(std::byte* memory);
/// Returns null if it cannot.
std::byte* open_shared(const MemoryHandle& handle);
void close_shared(std::byte* memory) noexcept;

struct PinResult {
  std::byte* on_gpu = nullptr;  ///< The address that kernels use, or null if pinning failed.
  std::string failure;
};

/// `memory` must be writable, be under 512 GiB, and share no page with other pinned memory.
PinResult pin(std::span<std::byte> memory);
void unpin(std::byte* memory) noexcept;

// The host's side of a copy must stay as it is until an event or `finish` shows the copy done.
// If it is not pinned, the call may wait for the stream.
void upload(void* to, std::span<const std::byte> from, Stream stream);
void download(std::span<std::byte> to, const void* from, Stream stream);

/// Within the GPU.
void copy(void* to, std::span<const std::byte> from, Stream stream);

void fill(std::span<std::byte> memory, std::uint8_t value, Stream stream = Stream::kCompute);

/// Waits for all that is queued on `stream`.
void finish(Stream stream);

/// Waits for every stream and ignores errors, so that memory in use can be unpinned or freed.
void quiesce() noexcept;

/// Throws if a kernel could not be launched.
void check_launch();

/// A point in a stream's work. One that was never recorded counts as reached.
class Event {
 public:
  Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;
  ~Event();

  void record(Stream stream);
  bool reached() const;

  /// Makes what is queued on `stream` from now on wait for this point. The host does not wait.
  void hold(Stream stream) const;

  /// Both events must have been recorded and reached.
  double seconds_since(const Event& earlier) const;

 private:
  void* handle_ = nullptr;
};

}  // namespace millrace::gpu

#pragma once

#include <cstdint>
#include <functional>

#include "engine/gpu/runtime.h"

/// What only the host's stand-in for the CUDA runtime has.
namespace millrace::gpu {

/// Of this process. libtorch's operations are not in it.
struct Tally {
  std::uint64_t launches = 0;
  std::uint64_t waits = 0;      ///< Of the host, for a stream or an event.
  std::uint64_t bus_bytes = 0;  ///< Copied between the host and the GPU.
  std::uint64_t pinned_bytes = 0;
};
Tally& tally();

/// Runs work on kCompute at once, and on another stream as late as the stream rules allow.
void enqueue(Stream stream, std::function<void()> work);

/// While a stream is stalled, the host finds none of its events reached.
void stall(Stream stream, bool stalled);

}  // namespace millrace::gpu

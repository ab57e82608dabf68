#pragma once

#include <c10/util/Exception.h>

#include <string_view>

#include "base/error.h"
#include "engine/gpu/memory.h"

namespace millrace {

/// Runs `work`, and rethrows libtorch's errors in words, without their pages of backtrace.
template <class Work>
auto with_torch_errors(const Work& work) {
  try {
    return work();
  } catch (const c10::OutOfMemoryError& error) {
    // "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has ..."
    constexpr std::string_view kLead = "Tried to allocate ";
    std::string_view asked = error.what_without_backtrace();
    const std::size_t lead = asked.find(kLead);
    asked = lead == std::string_view::npos ? "more" : asked.substr(lead + kLead.size());
    gpu::fail_out_of_memory(asked.substr(0, asked.find(". ")), gpu::Use::kLibraries);
  } catch (const c10::Error& error) {
    const std::string_view message = error.what_without_backtrace();
    for (const char* const sign : {"CUBLAS_STATUS_ALLOC_FAILED", "CUDA error: out of memory"}) {
      if (message.find(sign) != std::string_view::npos)
        gpu::fail_out_of_memory("more", gpu::Use::kLibraries);
    }
    if (message.find("can't allocate memory") == std::string_view::npos)
      fail(Kind::kFailed, "libtorch: {}", message);
    fail(Kind::kFailed, "out of memory: lower --batch-size, --fanout or --hidden.\n{}", message);
  }
}

}  // namespace millrace

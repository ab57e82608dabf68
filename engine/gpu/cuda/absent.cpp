// This folder's entry points in a build without CUDA. It lists no GPU, so none is ever chosen.

#include "base/error.h"
#include "engine/gpu/device.h"
#include "engine/gpu/memory.h"

namespace millrace {

GpuList list_gpus() {
  return {{}, kNoCuda};
}

std::string cuda_versions() {
  return "not in this build";
}

std::uint64_t gpu_bytes_held() {
  return 0;
}

void select_gpu(Device /*device*/) {
  throw Error(Kind::kInvalid, kNoCuda);
}

void gpu::fail_out_of_memory(std::string_view /*asked*/, Use /*use*/) {
  throw std::bad_alloc();
}

gpu::Pin::Pin(std::span<std::byte> memory, const Warn& /*warn*/) : memory_(memory.data()) {}

gpu::Pin::~Pin() {}  // NOLINT(modernize-use-equals-default): the real one has work to do.

}  // namespace millrace

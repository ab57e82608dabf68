// The GPU code's entry points, for a build without CUDA. It lists no GPU, so none is ever chosen.

#include "base/error.h"
#include "engine/collective/collective.h"
#include "engine/gpu/device.h"
#include "engine/gpu/memory.h"
#include "engine/nn/backend.h"
#include "engine/sampling/sampler.h"

namespace millrace {
namespace {

constexpr const char* kWhy = "this build of Millrace has no CUDA. Run `./dev build --cuda`.";

[[noreturn]] void refuse() {
  throw Error(Kind::kInvalid, kWhy);
}

}  // namespace

GpuList list_gpus() {
  return {{}, kWhy};
}

std::string cuda_versions() {
  return "not in this build";
}

std::string nccl_version() {
  return cuda_versions();
}

std::uint64_t gpu_bytes_held() {
  return 0;
}

void gpu::fail_out_of_memory(std::string_view /*asked*/, Use /*use*/) {
  throw std::bad_alloc();
}

gpu::Pin::Pin(std::span<std::byte> memory, const Warn& /*warn*/) : memory_(memory.data()) {}

gpu::Pin::~Pin() {}  // NOLINT(modernize-use-equals-default): the real one has work to do.

void select_gpu(Device /*device*/) {
  refuse();
}

std::unique_ptr<Sampler> make_gpu_sampler(const GpuSamplerConfig& /*config*/) {
  refuse();
}

std::unique_ptr<Backend> make_gpu_backend(const LearnerConfig& /*config*/,
                                          const LearnerData& /*data*/) {
  refuse();
}

std::unique_ptr<Collective> make_nccl_collective(const Group& /*group*/) {
  refuse();
}

}  // namespace millrace

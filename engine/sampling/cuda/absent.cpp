// For a build without CUDA.

#include "base/error.h"
#include "engine/gpu/device.h"
#include "engine/sampling/sampler.h"

namespace millrace {

std::unique_ptr<Sampler> make_gpu_sampler(const GpuSamplerConfig& /*config*/) {
  throw Error(Kind::kInvalid, kNoCuda);
}

}  // namespace millrace

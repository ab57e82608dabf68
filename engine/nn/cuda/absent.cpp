// For a build without CUDA.

#include "base/error.h"
#include "engine/gpu/device.h"
#include "engine/nn/backend.h"

namespace millrace {

std::unique_ptr<Backend> make_gpu_backend(const LearnerConfig& /*config*/,
                                          const LearnerData& /*data*/) {
  throw Error(Kind::kInvalid, kNoCuda);
}

}  // namespace millrace

// For a build without CUDA.

#include "base/error.h"
#include "engine/collective/collective.h"
#include "engine/gpu/device.h"

namespace millrace {

std::string nccl_version() {
  return cuda_versions();
}

std::unique_ptr<Collective> make_nccl_collective(const Group& /*group*/) {
  throw Error(Kind::kInvalid, kNoCuda);
}

}  // namespace millrace

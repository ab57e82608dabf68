// For a build without UCC, as on a GPU host that has only a PyTorch wheel.

#include "base/error.h"
#include "engine/collective/collective.h"

namespace millrace {

std::unique_ptr<Collective> make_ucc_collective(const Group& group) {
  if (group.size == 1) return std::make_unique<Collective>(group);
  fail(Kind::kInvalid, "this build has no UCC, so it runs only one trainer on the CPU.");
}

std::string ucc_version() {
  return "not in this build";
}

}  // namespace millrace

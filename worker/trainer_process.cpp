#include "worker/trainer_process.h"

#include <fmt/format.h>
#include <unistd.h>

#include "engine/collective/collective.h"

namespace millrace {

Environment trainer_environment(int threads, const std::string& interface) {
  Environment environment = collective_environment(interface);
  environment["OMP_NUM_THREADS"] = environment["MKL_NUM_THREADS"] = std::to_string(threads);
  // A spinning thread would take its core from a sampler, and waking one takes longer than a small
  // batch's operations. So it spins for about 0.2 ms, in LLVM's runtime or in GNU's.
  environment["KMP_BLOCKTIME"] = "200us";
  environment["GOMP_SPINCOUNT"] = "5000";
  return environment;
}

void remove_openmp_registration(pid_t pid) {
  unlink(fmt::format("/dev/shm/__KMP_REGISTERED_LIB_{}_{}", pid, getuid()).c_str());
}

}  // namespace millrace

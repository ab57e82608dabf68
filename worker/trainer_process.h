#pragma once

#include <sys/types.h>

#include "base/child_process.h"

namespace millrace {

/// What a trainer's process must be started with: its libraries read these as they are loaded.
/// `interface` is as for `collective_environment`.
Environment trainer_environment(int threads, const std::string& interface = "");

/// LLVM's OpenMP runtime registers each process with a file in /dev/shm, which a kill would leave
/// there for good. A trainer removes its own once the runtime has started, and whoever reaps a
/// trainer removes it again, in case the trainer died before that.
void remove_openmp_registration(pid_t pid);

}  // namespace millrace

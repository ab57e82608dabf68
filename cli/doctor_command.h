#pragma once

#include <stop_token>

namespace millrace {

/// Prints this build's versions, the host's devices and limits, and each device's self-test.
/// Returns the exit status: 1 if a check failed.
int run_doctor(bool json, const std::stop_token& interrupt);

}  // namespace millrace

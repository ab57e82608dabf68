#pragma once

#include <chrono>

namespace millrace {

// How long trainer 0 has to finish its batch and save its work, once its job is stopping or
// rolling back. A server's --stop-seconds replaces the second.
constexpr std::chrono::seconds kGraceAfterFailure{3};
constexpr std::chrono::seconds kGraceAfterCancel{10};

/// The longest that a job takes to stop.
constexpr std::chrono::seconds stop_timeout(std::chrono::seconds grace = kGraceAfterCancel) {
  return grace + std::chrono::seconds(2);
}

}  // namespace millrace

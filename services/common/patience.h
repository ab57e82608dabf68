#pragma once

#include <chrono>

namespace millrace {

// How long trainer 0 has to finish its batch and save its work, once its job is stopping or
// rolling back.
constexpr std::chrono::seconds kGraceAfterFailure{3};
constexpr std::chrono::seconds kGraceAfterCancel{10};

/// The longest that a job takes to stop.
constexpr std::chrono::seconds kPatienceToStop = kGraceAfterCancel + std::chrono::seconds(2);

}  // namespace millrace

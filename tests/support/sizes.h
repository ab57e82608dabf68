#pragma once

#include <cstdint>

namespace millrace {

constexpr std::uint64_t kGB = 1'000'000'000;

}  // namespace millrace

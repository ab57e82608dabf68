#pragma once

#include <cstdint>
#include <stop_token>

#include "base/file.h"

namespace millrace {

struct Backup {
  std::uint64_t jobs = 0;
  std::uint64_t bytes = 0;
};

/// Copies a coordinator's state folder, in use or not, to a new or empty folder that is then a
/// state folder itself. It has the jobs as they stood at one moment, each with its files as they
/// stood then or later. It appears whole or not at all.
Backup back_up(const Path& state, const Path& out, const std::stop_token& stop);

}  // namespace millrace

#pragma once

#include <fmt/format.h>

#include <cstdio>
#include <utility>

namespace millrace {

/// Prints to stderr. A reader that has gone, as `head` does, is no reason to stop a job.
template <class... Args>
void say(fmt::format_string<Args...> format, Args&&... args) {
  std::fputs(fmt::format(format, std::forward<Args>(args)...).c_str(), stderr);
}

}  // namespace millrace

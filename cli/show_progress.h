#pragma once

#include <cmath>
#include <future>

#include "base/text.h"
#include "cli/status_line.h"
#include "importers/work.h"

namespace millrace {

/// Runs `work` on another thread, and meanwhile shows its progress on `line`.
template <class Work>
auto show_progress(const importers::Progress& progress, StatusLine& line, const Work& work) {
  auto result = std::async(std::launch::async, work);
  const Stopwatch clock;
  while (result.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout) {
    line.show("", [&](std::size_t bar_width) {
      const importers::Progress::State now = progress.state();
      return fmt::format("{}{:3.0f}%  {}, {}", bar(now.share, bar_width),
                         std::floor(100 * now.share), now.stage, human_seconds(clock.seconds()));
    });
  }
  return result.get();
}

}  // namespace millrace

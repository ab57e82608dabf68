#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "base/clock.h"

namespace millrace {

/// Shows progress on stderr: as a line that is redrawn in place on a terminal, or elsewhere as a
/// plain line after every five silent seconds.
class StatusLine {
 public:
  StatusLine();
  StatusLine(const StatusLine&) = delete;
  StatusLine& operator=(const StatusLine&) = delete;

  /// Erases the line.
  ~StatusLine();

  /// Makes the line, given the width of its bar: 0 for none.
  using Status = std::function<std::string(std::size_t bar_width)>;

  /// Prints `lines` for good, and below them the status, unless that is null.
  void show(std::string lines, const Status& status);

  /// Prints a line above the status. Safe from any thread.
  void note(const std::string& line) const;

 private:
  bool terminal_;
  Stopwatch silence_;
};

/// "[====>     ] ", or nothing if the width is 0.
std::string bar(double share, std::size_t width);

}  // namespace millrace

#pragma once

#include <string>

namespace millrace {

/// Has the text written to stderr by a thread of its own, so that a reader who has stopped holds
/// nothing up. Past a MiB of backlog it is dropped, and the result is false. At exit, the backlog
/// gets a second.
bool queue_for_stderr(std::string text);

}  // namespace millrace

#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace millrace {

enum class Kind : std::uint8_t {
  kInvalid,    ///< The user's flags or files are wrong.
  kNoRoom,     ///< The work cannot fit in memory or on disk, and was not started.
  kNotFound,   ///< There is nothing by that name.
  kFailed,     ///< Something broke while running.
  kTimeout,    ///< A wait reached its deadline.
  kCancelled,  ///< Somebody asked for the work to stop.
  kNoToken,    ///< The caller has not shown the server's token.
  kDenied,     ///< A path leads where jobs may not go.
  kExists,     ///< The name is taken by something else.
  kNotNow,     ///< The request is sound, and what it is about is in the wrong state for it.
  kDiskFull,   ///< A write failed for lack of room, and may succeed later.
};

/// The one exception type. Its message is for the user: what is wrong, where, and what to do.
class Error : public std::runtime_error {
 public:
  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  Kind kind() const { return kind_; }

 private:
  Kind kind_;
};

template <class... Args>
[[noreturn]] void fail(Kind kind, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(kind, fmt::format(format, std::forward<Args>(args)...));
}

/// Throws "cannot ACTION SUBJECT: REASON (errno N)" for the current `errno`. Where that says
/// that the disk is full, Kind::kFailed becomes Kind::kDiskFull.
[[noreturn]] void fail_errno(Kind kind, std::string_view action, std::string_view subject);

/// Kind::kDiskFull if the code says so, and else `otherwise`.
Kind kind_of(const std::error_code& code, Kind otherwise);

/// Takes something that the user should know, and that does not stop the work.
using Warn = std::function<void(const std::string&)>;

/// The exception being handled, of whatever type, as an Error. Call it inside a catch block.
Error current_error();

/// 1 for a failure, 2 for a refusal, 130 for an interruption.
int exit_status(Kind kind);

/// Prints the exception being handled to stderr and returns its exit status.
int report_current_error() noexcept;

/// Throws Error{Kind::kCancelled} once a stop has been requested.
inline void check_stop(const std::stop_token& stop) {
  if (stop.stop_requested()) fail(Kind::kCancelled, "interrupted");
}

}  // namespace millrace

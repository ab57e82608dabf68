#include "base/error.h"

#include <cerrno>
#include <cstdio>
#include <new>
#include <system_error>

namespace millrace {

void fail_errno(Kind kind, std::string_view action, std::string_view subject) {
  const int code = errno;
  fail(kind, "cannot {} {}: {} (errno {})", action, subject, std::generic_category().message(code),
       code);
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Kind::kFailed, "out of memory"};
  } catch (const std::exception& error) {
    return {Kind::kFailed, error.what()};
  } catch (...) {
    return {Kind::kFailed, "an exception of unknown type"};
  }
}

int exit_status(Kind kind) {
  switch (kind) {
    case Kind::kFailed:
    case Kind::kTimeout:
      return 1;
    case Kind::kCancelled:
      return 130;
    default:
      return 2;
  }
}

int report_current_error() noexcept {
  try {
    const Error error = current_error();
    std::fprintf(stderr, "%s%s\n", error.kind() == Kind::kCancelled ? "" : "error: ", error.what());
    return exit_status(error.kind());
  } catch (...) {
    std::fputs("error: out of memory\n", stderr);
    return 1;
  }
}

}  // namespace millrace

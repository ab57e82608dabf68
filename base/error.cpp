#include "base/error.h"

#include <cerrno>
#include <cstdio>
#include <new>

namespace millrace {

Kind kind_of(const std::error_code& code, Kind otherwise) {
  return code.value() == ENOSPC || code.value() == EDQUOT ? Kind::kDiskFull : otherwise;
}

void fail_errno(Kind kind, std::string_view action, std::string_view subject) {
  const std::error_code code(errno, std::generic_category());
  fail(kind == Kind::kFailed ? kind_of(code, kind) : kind, "cannot {} {}: {} (errno {})", action,
       subject, code.message(), code.value());
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {Kind::kFailed, "out of memory"};
  } catch (const std::system_error& error) {
    return {kind_of(error.code(), Kind::kFailed), error.what()};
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
    case Kind::kDiskFull:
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

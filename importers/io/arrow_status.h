#pragma once

#include <arrow/result.h>

#include <string_view>
#include <utility>

#include "base/error.h"

namespace millrace::importers {

/// Turns a failure of Arrow's, met while reading `file`, into an Error.
inline void check(const arrow::Status& status, std::string_view file) {
  if (status.ok()) return;
  const std::string_view reason = status.message();
  fail(Kind::kInvalid, "cannot read {}: {:?}\nIt is damaged or cut short. Copy or save it again.",
       file, reason.substr(0, reason.find('\n')));
}

template <class T>
T value_of(arrow::Result<T> result, std::string_view file) {
  check(result.status(), file);
  return std::move(result).ValueUnsafe();
}

}  // namespace millrace::importers

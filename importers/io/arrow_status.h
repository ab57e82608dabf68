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
  // Parquet's reader passes some failures on as text alone.
  if (status.IsOutOfMemory() ||
      reason.find("MemoryPool bytes_allocated cap") != std::string_view::npos) {
    fail(Kind::kNoRoom,
         "{} has a page or a cell that does not fit in --memory-limit. Raise that, or save the "
         "table without its huge cells.",
         file);
  }
  fail(Kind::kInvalid, "cannot read {}: {:?}\nIt is damaged or cut short. Copy or save it again.",
       file, reason.substr(0, reason.find('\n')));
}

template <class T>
T value_of(arrow::Result<T> result, std::string_view file) {
  check(result.status(), file);
  return std::move(result).ValueUnsafe();
}

}  // namespace millrace::importers

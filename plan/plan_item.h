#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string>

#include "base/text.h"

namespace millrace {

/// One use of a host's or a GPU's memory.
struct PlanItem {
  std::string name;
  std::uint64_t bytes = 0;
  std::string detail;
  std::string remedy = {};  ///< The flags that shrink it, if any do.
};

inline std::uint64_t total_of(std::span<const PlanItem> items) {
  std::uint64_t sum = 0;
  for (const PlanItem& item : items) sum += item.bytes;
  return sum;
}

/// The lines of a refusal: each item, with its remedy if it is large enough to matter.
inline std::string items_text(std::span<const PlanItem> items) {
  std::string text;
  for (const PlanItem& item : items) {
    text += fmt::format("\n  {:<9}{:>8}  {}", item.name, human_bytes(item.bytes), item.detail);
    if (item.bytes >= total_of(items) / 10 && !item.remedy.empty()) text += ": " + item.remedy;
  }
  return text;
}

/// "243,000 rows (10.0%)".
inline std::string rows_text(std::uint64_t rows, std::uint64_t nodes) {
  return fmt::format("{} ({:.1f}%)", counted(rows, "row"),
                     100 * static_cast<double>(rows) / static_cast<double>(nodes));
}

}  // namespace millrace

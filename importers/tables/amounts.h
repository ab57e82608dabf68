#pragma once

#include <optional>
#include <string_view>

namespace millrace::importers {

struct Amount {
  double value = 0;
  std::string_view currency = {};  ///< Its symbol, which outlives the text. Empty if it has none.
};

/// Reads a number as a spreadsheet formats it: "$1,200.50", "1.200,50 €", "USD 30", "(45.00)",
/// "1'200", "12.5%", which is 0.125, or "13:30", in seconds. Marks between thousands must stand
/// where they belong.
std::optional<Amount> read_amount(std::string_view text, char decimal_mark);

}  // namespace millrace::importers

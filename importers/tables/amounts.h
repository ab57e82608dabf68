#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace millrace::importers {

struct Amount {
  enum Form : std::uint8_t {
    kPlain,
    kPercent,
    kTimeOfDay,       ///< "9:05", which is taken for hours and minutes.
    kLongPair,        ///< "59:30", likewise.
    kClock,           ///< "1:02:10"
    kMinutesSeconds,  ///< "1:26.8"
    kForms
  };

  double value = 0;
  std::string_view currency = {};  ///< Its symbol, which outlives the text. Empty if it has none.
  Form form = kPlain;
  std::string_view unit = {};  ///< Likewise, in the singular.
};

/// Reads a number as a spreadsheet formats it: "$1,200.50", "1.200,50 €", "USD 30", "(45.00)",
/// "1'200", "12 kg", "12.5%", which is 0.125, or "13:30" or "1:30 PM", in seconds. Marks between
/// thousands must stand where they belong.
std::optional<Amount> read_amount(std::string_view text, char decimal_mark);

}  // namespace millrace::importers

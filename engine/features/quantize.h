#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stop_token>
#include <string>

namespace millrace {

/// A table that can be read more than once, from any number of threads. NaN is a missing value.
struct RowReader {
  std::uint64_t rows = 0;
  std::uint64_t width = 0;
  /// Fills `out` with whole rows from row `first` on. No value is infinite.
  std::function<void(std::uint64_t first, std::span<float> out)> read;
  std::string name;  ///< For messages.
};

using WriteBytes = std::function<void(std::uint64_t offset, std::span<const std::byte> bytes)>;

/// Writes the table in int8, as FeatureType describes it, and returns its missing values' number.
/// It reads the table twice.
///
/// A column's levels span its values, and one of them is exactly 0. Whole numbers that span 253 or
/// less are kept exactly. A column is refused if a few outliers leave most of it a single level.
std::uint64_t quantize(const RowReader& table, const WriteBytes& write,
                       const std::stop_token& stop);

/// The same into memory.
void quantize(const RowReader& table, std::span<std::byte> out, const std::stop_token& stop);

}  // namespace millrace

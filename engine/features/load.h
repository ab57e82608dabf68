#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <stop_token>

#include "base/file.h"
#include "engine/features/quantize.h"
#include "engine/features/row_table.h"

namespace millrace {

/// Streams a table, stored in `file` as `stored`, into `out` as `wanted`.
/// An empty `out` only checks it. A value that is NaN or infinite, or that overflows `wanted`, is
/// refused with its row and column. No more than a megabyte per thread is held besides `out`.
void load_features(const InputFile& file, std::uint64_t rows, std::uint64_t width,
                   FeatureType stored, FeatureType wanted, std::span<std::byte> out,
                   const std::stop_token& stop);

/// Fills `out` with whole rows of such a table from row `first` on, unchecked.
void read_features(const InputFile& file, std::uint64_t width, FeatureType stored,
                   std::uint64_t first, std::span<float> out);

/// Writes `values` to position `first` on of `out`, which is a table of f32 or f16.
void store_features(std::span<const float> values, std::uint64_t first, FeatureType type,
                    std::span<std::byte> out);

/// Writes a whole table, in any type.
void store_table(const RowReader& table, FeatureType type, std::span<std::byte> out,
                 const std::stop_token& stop);

/// Fills `out` with random features, the same on every call.
void random_features(std::uint64_t rows, std::uint64_t width, FeatureType type,
                     std::span<std::byte> out, const std::stop_token& stop);

/// Refuses a row of a mapped table as `load_features` would have. `file` is for the message.
void check_row(const RowTable& table, std::uint64_t row, const Path& file);

}  // namespace millrace

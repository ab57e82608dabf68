#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace millrace {

/// Computes only those values of a tile's product that dropout will keep, each as a dot product.
/// The rounding is not `multiply`'s, and depends on the instruction set, but not on how a matrix is
/// cut into tiles.
///
/// The depth is taken in slices. Each row goes through its own kept columns eight at a time, all
/// the rows in step, so the columns in use stay in the first cache.
class KeptProduct {
 public:
  static constexpr std::size_t kSlice = 128;

  /// Whether it is faster than `multiply`, where dropout takes this share of the values.
  static bool is_faster(std::size_t depth, double rate);

  /// Lays out up to kSlice rows of a right factor, in `width * kSlice` words.
  static void pack(const float* values, std::size_t depth, std::size_t width, float* out);

  /// Starts a tile. `kept` has `ceil_div(width, 64)` words for each row.
  void start(std::size_t rows, std::size_t width, const std::uint64_t* kept);

  /// Adds the product of up to kSlice columns of the left factor, whose rows are `a_row` apart, and
  /// their packed rows of the right one. Meanwhile it fetches those lines.
  void add(const float* a, std::size_t a_row, std::size_t depth, const float* packed,
           std::span<const std::byte* const> fetch);

  /// Writes the tile, with zeros for what is dropped.
  void write(float* out) const;

  /// What the kernels work on. A pass takes eight columns of each row that has any left.
  struct Tile {
    std::size_t rows = 0;
    std::size_t width = 0;
    std::size_t most_passes = 0;
    std::vector<std::uint32_t> passes;   ///< Of each row.
    std::vector<std::uint32_t> columns;  ///< By row. A row's last one fills up its last pass.
    std::vector<float> sums;             ///< Two vectors, by pass and row.
    std::vector<float> slice;            ///< Of the left factor.
    std::vector<std::uint32_t> active;   ///< The rows that are not all zeros in it.
  };

 private:
  Tile tile_;
};

}  // namespace millrace

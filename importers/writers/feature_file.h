#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/dataset/columns.h"
#include "engine/features/row_table.h"
#include "importers/tables/array.h"

namespace millrace::importers {

/// How many features a thread handles at a time.
constexpr std::uint64_t kValuesPerPiece = 1 << 17;

/// The values in a row of feat.bin, and in a row of columns.bin.
struct RowWidths {
  std::uint64_t blocks = 0;
  std::uint64_t others = 0;
};

RowWidths widths_of(std::span<const millrace::Column> columns);

/// feat.bin and columns.bin being written, from any number of threads. Each source fills a band of
/// their columns, as if that were the whole file. Whatever is not written is zero.
class FeatureFiles {
 public:
  /// Replaces any earlier files. One of width 0 is not made.
  FeatureFiles(const Path& folder, std::uint64_t nodes, RowWidths widths, FeatureType type,
               std::optional<float> fill);

  /// Moves on to the columns after the current band's, or after `rewind` to the first ones.
  void next_band(RowWidths widths);
  void rewind();

  std::uint64_t block_width() const { return blocks_.width; }
  std::uint64_t column_count() const { return others_.width; }
  FeatureType type() const { return type_; }
  std::uint64_t filled() const { return filled_; }

  /// The NaNs that `mend` has left in blocks.
  std::uint64_t missing() const { return missing_; }
  void count_missing(std::uint64_t more) { missing_ += more; }

  /// Says where value `index` of those being written came from.
  using Place = std::function<std::string(std::size_t index)>;

  /// Replaces each NaN by the fill, if there is one. Refuses a value that the type cannot hold.
  void mend(std::span<float> values, const Place& place);
  void mend(double& value);

  /// Writes to feat.bin, from position `first` of the band.
  void write(std::uint64_t first, std::span<const float> values) const;

  /// Likewise to columns.bin.
  void write(std::uint64_t first, std::span<const double> values) const;

  void sync() const;

 private:
  struct Band {
    std::unique_ptr<OutputFile> file;
    std::uint64_t stride = 0;
    std::uint64_t start = 0;
    std::uint64_t width = 0;

    void create(const Path& path, std::uint64_t nodes, std::uint64_t values, std::size_t bytes);

    template <class T>
    void write(std::uint64_t first, std::span<const T> values) const;
  };

  Band blocks_;
  Band others_;
  FeatureType type_;
  std::optional<float> fill_;
  std::atomic<std::uint64_t> filled_ = 0;
  std::atomic<std::uint64_t> missing_ = 0;
};

/// Copies a matrix of numbers, a piece at a time. Holes in a sparse file stay holes. A matrix in
/// Fortran order inside an archive is first unpacked to `scratch_file`.
void copy_matrix(const Array& matrix, FeatureFiles& file, const Path& scratch_file,
                 const Work& work);

/// Writes a matrix whose rows lie in a file as the int8 table `out`, and returns its NaNs' number.
std::uint64_t quantize_matrix(const Array& matrix, const Path& out, const Work& work);

/// The disk space that `copy_matrix` takes.
std::uint64_t bytes_to_copy(const Array& matrix, FeatureType type);

}  // namespace millrace::importers

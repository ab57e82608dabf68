#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>

#include "engine/features/row_table.h"
#include "importers/tables/array.h"

namespace millrace::importers {

/// How many features a thread handles at a time.
constexpr std::uint64_t kValuesPerPiece = 1 << 17;

/// A feat.bin being written, from any number of threads. Whatever is not written is zero.
class FeatureFile {
 public:
  FeatureFile(const Path& folder, std::uint64_t nodes, std::uint64_t width, FeatureType type,
              std::optional<float> fill);

  std::uint64_t width() const { return width_; }
  std::uint64_t filled() const { return filled_; }

  /// Says where value `index` of those being written came from.
  using Place = std::function<std::string(std::size_t index)>;

  /// Replaces each NaN by the fill. Refuses it if there is none, and any value that the type cannot
  /// hold.
  void mend(std::span<float> values, const Place& place);

  /// Writes mended values, the first of them at position `first` of the whole table.
  void write(std::uint64_t first, std::span<const float> values) const;

  void sync() const { file_.sync(); }

 private:
  OutputFile file_;
  std::uint64_t width_;
  FeatureType type_;
  std::optional<float> fill_;
  std::atomic<std::uint64_t> filled_ = 0;
};

/// Copies a matrix of numbers, a piece at a time. Holes in a sparse file stay holes. A matrix in
/// Fortran order inside an archive is first unpacked to `scratch_file`.
void copy_matrix(const Array& matrix, FeatureFile& file, const Path& scratch_file,
                 const Work& work);

/// The disk space that `copy_matrix` takes.
std::uint64_t bytes_to_copy(const Array& matrix, FeatureType type);

}  // namespace millrace::importers

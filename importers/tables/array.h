#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "importers/io/stream.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// The type of an array's elements, in NumPy's terms.
struct Dtype {
  char kind = 'f';  ///< One of b, i, u, f, S (bytes), U (UTF-32) and M (datetime64).
  std::size_t bytes = 4;
  bool big_endian = false;

  /// What a datetime64 counts, in nanoseconds or in months.
  std::int64_t nanoseconds = 0;
  int months = 0;

  /// Dates are read as their text.
  bool is_text() const { return kind == 'S' || kind == 'U' || kind == 'M'; }

  /// "float32".
  std::string name() const;
};

/// An array that lies in a file, or in a member of an archive, and is known to be whole.
struct Array {
  std::string name;
  Path file;
  Dtype dtype;
  std::vector<std::uint64_t> shape;
  bool fortran_order = false;
  std::uint64_t offset = 0;  ///< Of the first element.
  std::optional<Member> member = {};

  std::uint64_t size() const;

  /// "2,708 x 1,433 float32".
  std::string describe() const;

  /// Its bytes, from element `first` on.
  std::unique_ptr<Stream> open(std::uint64_t first) const;

  /// Fills `out` from a stream that `open` gave.
  void read(Stream& stream, std::span<char> out) const;
};

/// Reads the header of a .npy file, or of a member of an .npz. Refuses pickled objects, records and
/// complex numbers, each with the way round it.
Array open_npy(const Path& file, const std::optional<Member>& member = {});

/// Converts as many numbers as `out` holds. It may reorder `bytes`.
void decode_floats(Dtype dtype, std::span<char> bytes, std::span<float> out);

/// Fills `out` with every `stride`th element. It may reorder `bytes`, and keeps text in `texts`.
void decode_column(Dtype dtype, std::span<char> bytes, std::size_t stride, Column& out,
                   std::deque<std::string>& texts);

}  // namespace millrace::importers

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "importers/tables/array.h"
#include "importers/tables/table.h"

namespace millrace::importers {

/// Evenly spaced elements of an array, as one column of a table.
struct Lane {
  Array array;
  std::uint64_t length = 0;
  std::uint64_t first = 0;
  std::uint64_t stride = 1;
  std::string name = {};
  /// The array is the offsets of a compressed sparse matrix, and the column is each entry's row.
  bool expands = false;
};

/// All of an array that has one dimension longer than 1. Refuses any other.
Lane whole_lane(const Array& array, std::string name = {});

/// The elements of a matrix whose index on `axis` is `index`: a row for axis 0, a column for 1.
Lane matrix_lane(const Array& matrix, std::size_t axis, std::uint64_t index);

/// The row of each of a compressed sparse matrix's `entries`, given its `offsets`.
Lane row_lane(const Array& offsets, std::uint64_t entries, std::string name);

/// Refuses lanes of different lengths.
TablePtr array_table(std::string name, std::string description, std::vector<Lane> lanes);

/// A table of the one column `whole_lane(array)`.
TablePtr array_table(const Array& array);

/// Every element of a small array. Refuses one of more than `most`.
std::vector<std::string> read_texts(const Array& array, std::uint64_t most);

}  // namespace millrace::importers

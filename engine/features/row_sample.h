#pragma once

#include <span>
#include <vector>

#include "engine/features/encoding.h"

namespace millrace {

/// A bounded number of a dataset's rows, in an encoding's columns. They lie in evenly spread runs,
/// which take few reads.
class RowSample {
 public:
  /// Of rows with times, it takes those up to `until`, and no later row changes which.
  RowSample(const Encoding& encoding, const Dataset& dataset, std::optional<Time> until = {});

  std::uint64_t rows() const { return rows_; }
  std::span<const double> values() const { return values_; }
  std::span<const double> row(std::uint64_t index) const {
    return values().subspan(index * width_, width_);
  }
  /// Of those rows' nodes, along a relation that leads to them.
  std::vector<double> log_degrees(const Dataset& relation) const;

  /// The values at this place in the rows, without the missing ones.
  std::vector<double> known(std::uint64_t place) const;

 private:
  struct Run {
    std::uint64_t first;
    std::uint64_t count;
  };

  void skip_later_rows(const InputFile& times, Time until);

  std::uint64_t width_;
  std::vector<double> values_;
  std::vector<Run> runs_;
  std::uint64_t rows_ = 0;
};

}  // namespace millrace

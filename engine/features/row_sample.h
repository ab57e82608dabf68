#pragma once

#include <span>
#include <vector>

#include "engine/features/encoding.h"

namespace millrace {

/// A bounded number of a dataset's rows, in an encoding's columns. They lie in evenly spread runs,
/// which take few reads.
class RowSample {
 public:
  RowSample(const Encoding& encoding, const Dataset& dataset);

  std::uint64_t rows() const { return starts_.size() * length_; }
  std::span<const double> values() const { return values_; }
  std::span<const double> row(std::uint64_t index) const {
    return values().subspan(index * width_, width_);
  }
  /// Of those rows' nodes, along a relation that leads to them.
  std::vector<double> log_degrees(const Dataset& relation) const;

  /// The values at this place in the rows, without the missing ones.
  std::vector<double> known(std::uint64_t place) const;

 private:
  std::uint64_t width_;
  std::vector<double> values_;
  std::vector<std::uint64_t> starts_;
  std::uint64_t length_ = 0;
};

}  // namespace millrace

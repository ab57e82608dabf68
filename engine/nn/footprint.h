#pragma once

#include <cstdint>

#include "engine/nn/model_shape.h"

namespace millrace {

/// Counts the parameters and the workspace of one layer, without libtorch. Each method stands for
/// the operation of its name, forward and backward.
class Footprint {
 public:
  /// `threads` is 0 for a GPU.
  Footprint(const ModelShape& model, const BatchBounds& bounds, std::uint64_t layer,
            std::uint64_t threads);

  /// With `from_table`, the input has no gradient.
  void aggregate(std::uint64_t lists, std::uint64_t entries, std::uint64_t table_rows,
                 std::uint64_t width, bool with_self, bool from_table);
  void attend(std::uint64_t heads);
  void dense(std::uint64_t height, std::uint64_t in, std::uint64_t out, bool from_table,
             std::uint64_t groups = 1);
  void finish();
  void leading_rows();

  /// What follows a layer's last product, as `Ending` does it.
  void ending();

  const ModelShape shape;
  const bool first;
  const bool last;
  const std::uint64_t inputs;
  const std::uint64_t outputs;
  const std::uint64_t rows;
  const std::uint64_t edges;
  const std::uint64_t sources;
  std::uint64_t parameters = 0;
  std::uint64_t words = 0;

 private:
  /// One tensor.
  void take(std::initializer_list<std::uint64_t> sizes);
  void reverse(std::uint64_t lists, std::uint64_t entries, std::uint64_t table_rows);
  std::uint64_t parts(std::uint64_t height) const;

  std::uint64_t layer_;
  std::uint64_t threads_;
};

}  // namespace millrace

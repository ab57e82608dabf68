#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/arithmetic.h"
#include "base/huge_buffer.h"
#include "engine/dataset/topology.h"
#include "engine/graph/graph.h"

namespace millrace {

/// The gradient of the embeddings that a step has read, in the host's memory. Rows are numbered as
/// in Topology::embeddings_before.
class RowGradients {
 public:
  /// For up to `capacity` of the topology's rows at once.
  RowGradients(const Topology& topology, std::uint64_t capacity);

  static std::uint64_t bytes_needed(const Topology& topology, std::uint64_t capacity) {
    return capped_product(
        {topology.embeddings() + capacity * (topology.embedding_width() + 6), sizeof(float)});
  }

  /// Adds to row `first + rows[i]` the values at `values + i * stride`. Repeats are summed in
  /// order.
  void add(std::span<const NodeId> rows, std::uint64_t first, const float* values,
           std::uint64_t stride);
  /// Lists a row, with zeros if it is new.
  void include(std::uint32_t row);
  void clear();

  /// Each once, in the order in which they came.
  std::span<const std::uint32_t> rows() const { return rows_; }
  std::span<float> values() const { return values_.as<float>().first(rows_.size() * width_); }

 private:
  std::uint64_t width_;
  HugeBuffer places_;  ///< For each row: its place in `rows_` plus one, or 0.
  HugeBuffer values_;
  std::vector<std::uint32_t> rows_;
  std::vector<std::uint32_t> targets_;  ///< Of the rows that are being added.
};

/// A view of a model's learned embeddings and of their optimizer, row-wise Adagrad.
struct Embeddings {
  std::uint64_t width = 0;
  std::span<float> values = {};
  std::span<float> best = {};     ///< As they were last set aside.
  std::span<float> squares = {};  ///< For each row, the sum of its gradients' mean squares.

  static std::uint64_t bytes_needed(const Topology& topology) {
    return capped_product(
        {topology.embeddings(), 2 * topology.embedding_width() + 1, sizeof(float)});
  }
  static Embeddings in(std::span<float> memory, const Topology& topology) {
    const std::uint64_t size = topology.embeddings() * topology.embedding_width();
    return {topology.embedding_width(), memory.first(size), memory.subspan(size, size),
            memory.subspan(2 * size)};
  }

  /// Copies row `first + rows[i]` to `out + i * stride`.
  void gather(std::span<const NodeId> rows, std::uint64_t first, float* out,
              std::uint64_t stride) const;
  /// Takes a step for one of so many equal `parts` of the gradient's rows. Every host gets the same
  /// bits, whatever its instruction set.
  void update(const RowGradients& gradient, double rate, int part, int parts) const;
};

}  // namespace millrace

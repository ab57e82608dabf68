#pragma once

#include <optional>
#include <vector>

#include "engine/nn/cpu/amx.h"
#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/fetch_list.h"

namespace millrace {

/// Uninitialised values that start on a cache line.
class LineBuffer {
 public:
  explicit LineBuffer(std::size_t count)
      : lines_(std::make_unique_for_overwrite<Line[]>(  // NOLINT(*-avoid-c-arrays)
            ceil_div(count * sizeof(float), kCacheLine))) {}

  float* data() { return reinterpret_cast<float*>(lines_.get()); }
  float& operator[](std::size_t at) { return data()[at]; }

 private:
  struct alignas(kCacheLine) Line {
    std::array<float, kCacheLine / sizeof(float)> values;
  };
  std::unique_ptr<Line[]> lines_;  // NOLINT(*-avoid-c-arrays)
};

/// One use of a dense layer, kept for its backward pass.
struct Dense {
  Dense(at::Tensor its_input, at::Tensor its_weight, at::Tensor its_output,
        std::optional<Dropout> its_activation)
      : input(std::move(its_input)),
        weight(std::move(its_weight)),
        output(std::move(its_output)),
        activation(its_activation),
        rows(input.size(0)),
        groups(output.size(1) / weight.size(1)),
        inputs(weight.size(0) / groups),
        outputs(weight.size(1)) {}

  const Dropout* dropout() const { return activation ? &*activation : nullptr; }

  /// A group's share of what is to be fetched during a tile.
  std::span<const std::byte* const> share(const FetchList& list, std::size_t group) const {
    const std::span lines = list.lines();
    return lines.first(lines.size() * (group + 1) / groups).subspan(lines.size() * group / groups);
  }

  at::Tensor input;
  at::Tensor weight;
  at::Tensor output;
  std::optional<Dropout> activation;
  std::size_t rows;
  std::size_t groups;
  // Of one group.
  std::size_t inputs;
  std::size_t outputs;
  /// It is a typed graph's layer, which may take ways that round differently. A stored run on a
  /// plain graph must resume to the weights that it would have reached.
  bool is_joined = false;
  /// Unless it is kNone, every product's factors are pairs of bf16.
  Bf16Unit unit = Bf16Unit::kNone;
  /// The input's memory holds each row as each group's `pack_bf16_row`, with no gaps.
  bool input_is_packed = false;

  bool has_pairs() const { return unit != Bf16Unit::kNone; }
  std::size_t packed_words() const { return ceil_div(inputs, 2); }
  float* packed_row(std::size_t row) const {
    return input.data_ptr<float>() + row * groups * packed_words();
  }
  void multiply_dense(const Product& product) const {
    constexpr std::array kByUnit{multiply, multiply_bf16, multiply_on_amx};
    kByUnit.at(static_cast<std::size_t>(unit))(product);
  }
};

inline float* row_of(const at::Tensor& matrix, std::uint64_t row) {
  return matrix.data_ptr<float>() + row * matrix.stride(0);
}

/// Of either type.
inline std::byte* bytes_of_row(const at::Tensor& matrix, std::uint64_t row) {
  return static_cast<std::byte*>(matrix.data_ptr()) + row * matrix.stride(0) * matrix.itemsize();
}

inline void add_rows(FetchList& list, const at::Tensor& matrix, std::uint64_t first,
                     std::uint64_t count) {
  list.add(bytes_of_row(matrix, first), count * matrix.stride(0) * matrix.itemsize());
}

/// The gradients of the input, if it needs one, of the weight and of the bias. Unless it is
/// empty, `deferred` gives the output's.
std::vector<at::Tensor> dense_gradient(CpuContext& context, const Dense& op,
                                       const at::Tensor& gradient, const GradientRows& deferred);

}  // namespace millrace

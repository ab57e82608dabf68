#pragma once

#include <optional>
#include <vector>

#include "engine/nn/cpu/context.h"
#include "engine/nn/cpu/fetch_list.h"

namespace millrace {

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
};

inline float* row_of(const at::Tensor& matrix, std::uint64_t row) {
  return matrix.data_ptr<float>() + row * matrix.stride(0);
}

inline void add_rows(FetchList& list, const at::Tensor& matrix, std::uint64_t first,
                     std::uint64_t count) {
  list.add(row_of(matrix, first), count * matrix.stride(0) * sizeof(float));
}

/// The gradients of the input, if it needs one, of the weight and of the bias. Unless it is
/// empty, `deferred` gives the output's.
std::vector<at::Tensor> dense_gradient(CpuContext& context, const Dense& op,
                                       const at::Tensor& gradient, const GradientRows& deferred);

}  // namespace millrace

#pragma once

#include "engine/nn/cpu/dense.h"

// A dense layer on wide features that are mostly zero, as words' counts and one-hot categories are.
// Each value that is not zero costs a row of the weight, and the rest cost nothing.
namespace millrace {

/// Judges by a few rows, which `maker` writes unless it is null.
bool has_sparse_input(const Dense& op, const RowMaker* maker);

/// Writes a run of the output's rows, with the bits that the full product gives. Returns the
/// seconds that went on making the input.
double multiply_sparse_input(const Dense& op, const RowMaker* maker, const float* bias,
                             std::size_t first, std::size_t end);

/// As `dense_gradient`, and within its workspace.
std::vector<at::Tensor> sparse_input_gradient(CpuContext& context, const Dense& op,
                                              const at::Tensor& gradient,
                                              const GradientRows& deferred);

}  // namespace millrace

// Cross-entropy on a GPU, with a warp for each row.

#include "engine/nn/cuda/packs.h"

namespace millrace::gpu {
namespace {

struct CrossEntropyOfRow {
  CrossEntropy op;

  MILLRACE_GPU void operator()(std::uint64_t row, Warp warp) const {
    const float* const logits = op.logits + row * op.classes;
    const auto label = static_cast<std::uint32_t>(op.labels[row]);
    const float weight = op.class_weights ? op.class_weights[label] : 1;
    const float top = warp.reduce(
        op.classes, -INFINITY, [&](std::uint32_t c) { return logits[c]; },
        [](float a, float b) { return ::fmaxf(a, b); });
    const float total =
        warp_sum(warp, op.classes, [&](std::uint32_t c) { return ::expf(logits[c] - top); });
    const std::uint32_t chosen = warp.reduce(
        op.classes, op.classes, [&](std::uint32_t c) { return logits[c] == top ? c : op.classes; },
        [](std::uint32_t a, std::uint32_t b) { return a < b ? a : b; });
    warp.each(op.classes, [&](std::uint32_t c) {
      const float share = ::expf(logits[c] - top) / total;
      op.gradient[row * op.classes + c] = weight * (c == label ? share - 1 : share);
      if (c != label) return;
      op.terms[row] = weight * (::logf(total) - (logits[c] - top));
      op.terms[op.rows + row] = chosen == label ? 1 : 0;
    });
  }
};

struct SumTerms {
  CrossEntropy op;

  MILLRACE_GPU void operator()(std::uint64_t which, Warp warp) const {
    const auto sum = warp_sum<double>(warp, op.rows, [&](std::uint32_t row) {
      return static_cast<double>(op.terms[which * op.rows + row]);
    });
    warp.each(1, [&](std::uint32_t /*first*/) { op.sums[which] = sum; });
  }
};

}  // namespace

void cross_entropy(const CrossEntropy& op) {
  for_each_row(op.rows, CrossEntropyOfRow{op});
  for_each_row(2, SumTerms{op});
}

}  // namespace millrace::gpu

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "engine/features/cpu/row_sums.h"
#include "engine/nn/autograd.h"
#include "engine/nn/cpu/context.h"

namespace millrace {
namespace {

/// Calls `work(first, count)` in parallel on runs of `rows` rows.
template <class Work>
void for_row_runs(const CpuContext& context, std::uint64_t rows, const Work& work) {
  constexpr std::uint64_t kRowsPerTask = 256;
  context.parallel(ceil_div(rows, kRowsPerTask), [&](std::uint64_t task) {
    work(task * kRowsPerTask, std::min(kRowsPerTask, rows - task * kRowsPerTask));
  });
}

RowTable table_of(const at::Tensor& matrix, std::uint64_t width) {
  return {.data = reinterpret_cast<const std::byte*>(matrix.const_data_ptr<float>()),
          .width = width};
}

/// The gradient, seen as rows of the input's width, has the row of destination v's mean at 2v and
/// that of its own values at 2v + 1. This lists the rows that each source owes its gradient to.
struct ReversedBlock {
  RowLists lists;
  const float* weights;
};

ReversedBlock reverse(CpuContext& context, const Block& block, std::uint64_t sources) {
  const std::size_t entries = block.sources.size() + block.destinations();
  const std::span rows = context.array<std::uint32_t>(entries);
  const std::span weights = context.array<float>(entries);
  // A counting sort. Source u counts at u + 2 and then fills from u + 1, which leaves its offset at
  // u.
  const std::span offsets = context.array<std::uint32_t>(sources + 2);
  std::ranges::fill(offsets, 0);
  for (const std::size_t source : block.sources) ++offsets[source + 2];
  for (std::size_t v = 0; v < block.destinations(); ++v) ++offsets[v + 2];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  const auto add = [&](std::size_t source, std::uint32_t row, float weight) {
    const std::uint32_t at = offsets[source + 1]++;
    rows[at] = row;
    weights[at] = weight;
  };
  for (std::uint32_t v = 0; v < block.destinations(); ++v) {
    const std::uint32_t degree = block.offsets[v + 1] - block.offsets[v];
    for (const std::uint32_t source : block.sources.subspan(block.offsets[v], degree)) {
      add(source, 2 * v, 1.0F / static_cast<float>(degree));
    }
    add(v, 2 * v + 1, 1.0F);
  }
  return {{offsets.first(sources + 1), rows.data()}, weights.data()};
}

/// Gathers along the reversed edges. Scattering along the edges would need atomic additions, whose
/// order, and so whose rounding, would vary from run to run.
at::Tensor backward(CpuContext& context, const Block& block, std::int64_t sources,
                    std::int64_t width, const at::Tensor& gradient) {
  const ReversedBlock reversed = reverse(context, block, sources);
  const RowTable table = table_of(gradient, width);
  at::Tensor result = context.tensor({sources, width});
  auto* const out = result.data_ptr<float>();
  for_row_runs(context, sources, [&](std::uint64_t first, std::uint64_t count) {
    weighted_row_sums(table, reversed.lists.slice(first, count), reversed.weights,
                      out + first * width);
  });
  return result;
}

}  // namespace

at::Tensor CpuContext::gather(const RowTable& features, const Block& block,
                              std::span<const NodeId> nodes) {
  const std::uint64_t joined = 2 * features.width;
  at::Tensor result =
      tensor({static_cast<std::int64_t>(block.destinations()), static_cast<std::int64_t>(joined)});
  auto* const out = result.data_ptr<float>();
  const RowLists lists{block.offsets, block.sources.data()};
  for_row_runs(*this, block.destinations(), [&](std::uint64_t first, std::uint64_t count) {
    mean_and_self_rows(features, lists.slice(first, count), &nodes[first], out + first * joined);
  });
  return result;
}

at::Tensor CpuContext::mean_and_self(const at::Tensor& input, const Block& block) {
  TORCH_CHECK(input.is_contiguous() && std::cmp_less_equal(block.destinations(), input.size(0)),
              "mean_and_self: ", input.sizes(), " has no row for some of the destinations");
  const std::int64_t sources = input.size(0);
  const std::int64_t width = input.size(1);
  const std::span selves = array<std::uint32_t>(block.destinations());
  std::iota(selves.begin(), selves.end(), 0);
  return with_gradient(gather(table_of(input, width), block, selves), {input},
                       [this, block, sources, width](const at::Tensor& gradient) {
                         return std::vector{backward(*this, block, sources, width, gradient)};
                       });
}

}  // namespace millrace

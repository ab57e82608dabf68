#include "engine/nn/cpu/edge_rows.h"

#include <numeric>

#include "base/arithmetic.h"
#include "engine/dataset/feature_type.h"
#include "engine/features/cpu/row_sums.h"

namespace millrace {

RowTable table_of(const Source& source) {
  if (!source.hidden.defined()) return source.table;
  TORCH_CHECK(source.hidden.is_contiguous(), "a hidden layer must be contiguous");
  const FeatureType type =
      source.hidden.scalar_type() == at::kBFloat16 ? FeatureType::kBf16 : FeatureType::kF32;
  return {static_cast<const std::byte*>(source.hidden.const_data_ptr()),
          static_cast<std::uint64_t>(source.width()), type, type};
}

EdgeRows::EdgeRows(const Source& source, const Block& block, std::uint64_t first,
                   std::uint64_t count)
    : source_(&source),
      table_(table_of(source)),
      block_(block),
      run_(std::clamp<std::uint64_t>(64 * kKiB / (table_.width * sizeof(float)), 1, kLongestRun)),
      fetched_(block.offsets[first]),
      end_(block.offsets[first + count]) {
  if (source.dropout || table_.cached_as() != FeatureType::kF32)
    decoded_.resize((run_ + 1) * table_.width);
  if (table_.stored != table_.cached_as()) halves_.resize(table_.width);
}

const float* EdgeRows::own(std::uint64_t destination) {
  const std::uint64_t index = source_->hidden.defined() ? destination : source_->nodes[destination];
  return decode(index, block_.sources.size() + destination, run_);
}

RowPointers EdgeRows::read(std::uint32_t edge, std::uint32_t count) {
  constexpr std::uint64_t kRowsAhead = 16;
  if (std::exchange(held_, edge) != edge) {
    for (const std::uint64_t goal = std::min(edge + count + kRowsAhead, end_); fetched_ < goal;
         ++fetched_)
      prefetch_row(table_, block_.sources[fetched_]);
    for (std::uint32_t i = 0; i < count; ++i)
      rows_[i] = decode(block_.sources[edge + i], edge + i, i);
  }
  return {rows_.data(), count};
}

const float* EdgeRows::decode(std::uint32_t index, std::uint64_t position, std::uint32_t place) {
  const std::byte* const cached = table_.cached_row(index);
  const std::byte* const row = cached ? cached : table_.row(index);
  const auto* values = reinterpret_cast<const float*>(row);
  if (decoded_.empty()) return values;
  const std::span out = std::span(decoded_).subspan(place * table_.width, table_.width);
  if (table_.cached_as() != FeatureType::kF32) {
    const bool rounds = cached == nullptr && !halves_.empty();
    if (rounds) to_half({values, table_.width}, halves_);
    decode_row(table_.cached_as(), rounds ? std::as_bytes(std::span(halves_)).data() : row,
               table_.scales, out);
    values = out.data();
  }
  if (source_->dropout) drop_values(values, *source_->dropout, position, table_.width, out.data());
  return out.data();
}

ReversedEdges reverse(Context& context, const Block& block, std::uint64_t sources, bool with_self) {
  const std::size_t selves = with_self ? block.destinations() : 0;
  const std::span edges = context.array<std::uint32_t>(block.sources.size() + selves);
  const std::span destinations = context.array<std::uint32_t>(edges.size());
  // A counting sort. Source u counts at u + 2 and then fills from u + 1, which leaves its offset at
  // u.
  const std::span offsets = context.array<std::uint32_t>(sources + 2);
  std::ranges::fill(offsets, 0);
  for (const std::size_t source : block.sources) ++offsets[source + 2];
  for (std::size_t v = 0; v < selves; ++v) ++offsets[v + 2];
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());

  const auto add = [&](std::size_t source, std::uint32_t edge, std::uint32_t destination) {
    const std::uint32_t at = offsets[source + 1]++;
    edges[at] = edge;
    destinations[at] = destination;
  };
  for (std::uint32_t v = 0; v < block.destinations(); ++v) {
    for (std::uint32_t e = block.offsets[v]; e < block.offsets[v + 1]; ++e)
      add(block.sources[e], e, v);
    if (with_self) add(v, kSelfEdge, v);
  }
  return {offsets.first(sources + 1), edges, destinations};
}

}  // namespace millrace

#include "engine/features/cuda/gpu_store.h"

#include <utility>

#include "base/parallel.h"
#include "engine/features/cache.h"
#include "engine/features/cuda/kernels.h"

namespace millrace {

using gpu::Stream;

GpuStore::Staging::Staging(const GpuStoreLayout& layout, std::uint64_t row_bytes, const Warn& warn)
    : rows(layout.staged * row_bytes, "features on their way to the GPU"),
      pin(rows.as<std::byte>(), warn),
      places(layout.nodes * sizeof(std::uint32_t), "a trainer's table of staged rows") {}

GpuStore::GpuStore(const RowTable& host, const GpuStoreLayout& layout,
                   std::span<std::byte> pinnable, Path file, const Warn& warn)
    : host_(host),
      layout_(layout),
      file_(std::move(file)),
      cached_{
          .rows = layout.cached,
          .ranks = layout.cached > 0 && layout.cached < layout.nodes ? host.cache.ranks : nullptr},
      pin_(layout.cached < layout.nodes && host.stored == host.cached_as() ? pinnable
                                                                           : std::span<std::byte>(),
           warn) {
  const std::uint64_t row_bytes = host.cached_row_bytes();
  if (layout.cached < layout.nodes && !pin_.on_gpu())
    staging_ = std::make_unique<Staging>(layout, row_bytes, warn);
  const std::uint64_t rows = layout.cached + (staging_ ? layout.staged : 0);
  rows_ = std::make_unique<gpu::Buffer>(rows * row_bytes, gpu::Use::kCache);
  table_ = {.data = pin_.on_gpu(),
            .width = host.width,
            .stored = host.cached_as(),
            .read_as = host.cached_as(),
            .cache = {rows_->as().data(), rows}};
  if (cached_.ranks && !staging_) {
    const std::span ranks = std::as_bytes(std::span(cached_.ranks, layout.nodes));
    ranks_ = std::make_unique<gpu::Buffer>(ranks.size(), gpu::Use::kCache);
    gpu::upload(ranks_->as().data(), ranks, Stream::kCompute);
    table_.cache.ranks = ranks_->as<std::uint32_t>().data();
  }
  fill_cache();
  gpu::finish(Stream::kCompute);
}

void GpuStore::copy_rows(std::span<const NodeId> rows, std::byte* out) const {
  const std::uint64_t row_bytes = host_.cached_row_bytes();
  for_each_chunk(rows.size(), ceil_div(kMiB, row_bytes), {},
                 [&](std::uint64_t first, std::uint64_t count) {
                   for (std::uint64_t i = first; i < first + count; ++i) {
                     copy_row(host_, rows[i], out + i * row_bytes, file_);
                   }
                 });
}

/// Reads the table in its own order, which suits a file, and lets the GPU put the rows in theirs.
void GpuStore::fill_cache() {
  if (layout_.cached == 0) return;
  const std::uint64_t row_bytes = host_.cached_row_bytes();
  const std::uint64_t at_once =
      std::min(layout_.cached, ceil_div(GpuStoreLayout::kFillBytes, row_bytes + sizeof(NodeId)));
  std::vector<std::byte> values(at_once * row_bytes);
  std::vector<NodeId> rows;
  const gpu::Buffer gpu_values(values.size(), gpu::Use::kCache);
  const gpu::Buffer gpu_ranks(at_once * sizeof(std::uint32_t), gpu::Use::kCache);
  for (std::uint64_t node = 0; node < layout_.nodes;) {
    for (rows.clear(); node < layout_.nodes && rows.size() < at_once; ++node) {
      if (cached_.holds(node)) rows.push_back(node);
    }
    copy_rows(rows, values.data());
    for (NodeId& row : rows) row = cached_.rank(row);
    gpu::upload(gpu_values.as().data(), std::span(values).first(rows.size() * row_bytes),
                Stream::kCompute);
    gpu::upload(gpu_ranks.as().data(), std::as_bytes(std::span(rows)), Stream::kCompute);
    gpu::scatter_rows(gpu_values.as().data(), gpu_ranks.as<std::uint32_t>().first(rows.size()),
                      row_bytes, rows_->as().data());
    gpu::finish(Stream::kCompute);
  }
}

GpuStore::Staged GpuStore::stage(const std::vector<std::span<NodeId>>& reads) {
  Staging& staging = *staging_;
  const std::span places = staging.places.as<std::uint32_t>();
  for (const NodeId node : staging.missing) places[node] = 0;
  staging.missing.clear();

  Staged staged;
  for (const std::span<NodeId> rows : reads) {
    for (NodeId& row : rows) {
      if (cached_.holds(row)) {
        ++staged.hits;
        row = cached_.rank(row);
        continue;
      }
      if (places[row] == 0) {
        staging.missing.push_back(row);
        places[row] = staging.missing.size();
      }
      row = layout_.cached + places[row] - 1;
    }
  }
  staged.bytes = staging.missing.size() * host_.cached_row_bytes();
  copy_rows(staging.missing, staging.rows.as<std::byte>().data());
  return staged;
}

void GpuStore::send_staged() {
  const std::uint64_t row_bytes = host_.cached_row_bytes();
  gpu::upload(rows_->as().data() + layout_.cached * row_bytes,
              staging_->rows.as<std::byte>().first(staging_->missing.size() * row_bytes),
              Stream::kCopy);
}

}  // namespace millrace

#include "engine/features/cuda/gpu_store.h"

#include <utility>

#include "base/parallel.h"
#include "engine/features/cache.h"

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
  const auto copy_of = [](std::span<const std::byte> bytes) {
    auto copy = std::make_unique<gpu::Buffer>(bytes.size(), gpu::Use::kCache);
    gpu::upload(copy->as().data(), bytes, Stream::kCompute);
    return copy;
  };
  rows_ = std::make_unique<gpu::Buffer>(layout.rows() * row_bytes, gpu::Use::kCache);
  scales_ = copy_of(
      {reinterpret_cast<const std::byte*>(host.scales), scales_bytes(host.stored, host.width)});
  table_ = {.data = rows_->as().data(),
            .width = host.width,
            .stored = host.cached_as(),
            .read_as = host.cached_as(),
            .scales = scales_->as<float>().data()};
  if (pin_.on_gpu()) {
    ranks_ = copy_of(std::as_bytes(std::span(cached_.ranks, cached_.ranks ? layout.nodes : 0)));
    places_ = std::make_unique<gpu::Buffer>((layout.nodes + layout.staged) * sizeof(NodeId),
                                            gpu::Use::kCache);
    gpu::fill(places_->as(), 0xFF);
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

gpu::ReadCounts GpuStore::stage(const std::vector<std::span<NodeId>>& reads, std::size_t room) {
  Staging& staging = *staging_;
  const std::span places = staging.places.as<std::uint32_t>();
  for (const NodeId node : staging.missing) places[node] = 0;
  staging.missing.clear();

  std::uint64_t hits = 0;
  for (const std::span<NodeId> rows : reads) {
    for (NodeId& row : rows) {
      if (cached_.holds(row)) {
        ++hits;
        row = cached_.rank(row);
        continue;
      }
      if (places[row] == 0) {
        staging.missing.push_back(row);
        places[row] = staging.missing.size();
      }
      row = first_row_of(room) + places[row] - 1;
    }
  }
  copy_rows(staging.missing, staging.rows.as<std::byte>().data());
  const std::uint64_t row_bytes = table_.row_bytes();
  gpu::upload(rows_->as().data() + first_row_of(room) * row_bytes,
              staging.rows.as<std::byte>().first(staging.missing.size() * row_bytes),
              Stream::kCopy);
  return {hits, staging.missing.size()};
}

void GpuStore::fetch(const std::vector<std::span<NodeId>>& reads, std::size_t room,
                     gpu::ReadCounts* counts) {
  std::uint32_t* const places = places_->as<std::uint32_t>().data();
  gpu::fetch_missing_rows({.table = {pin_.on_gpu(),
                                     table_.width,
                                     table_.stored,
                                     table_.stored,
                                     {nullptr, cached_.rows, ranks_->as<std::uint32_t>().data()}},
                           .out = rows_->as().data() + first_row_of(room) * table_.row_bytes(),
                           .first = static_cast<std::uint32_t>(first_row_of(room)),
                           .room = layout_.staged,
                           .places = places,
                           .missing = places + layout_.nodes,
                           .counts = counts},
                          reads);
}

}  // namespace millrace

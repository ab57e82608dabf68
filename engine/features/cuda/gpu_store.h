#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/huge_buffer.h"
#include "engine/features/cuda/kernels.h"
#include "engine/features/cuda/layout.h"
#include "engine/features/row_table.h"
#include "engine/gpu/memory.h"
#include "engine/gpu/runtime.h"
#include "engine/graph/graph.h"

namespace millrace {

/// The GPU's tier of one table's features: the hottest rows in its memory, over the host's tiers.
///
/// A batch's other rows are brought in behind the cache, once each, while the batch before it is
/// computed. The GPU fetches them if the host's table can be pinned. If it cannot, or is a mapped
/// file, they are staged: the host gathers them and copies them in.
class GpuStore {
 public:
  /// `pinnable` is the memory of `host`'s table, or empty if that is a file. `file` names it.
  GpuStore(const RowTable& host, const GpuStoreLayout& layout, std::span<std::byte> pinnable,
           Path file, const Warn& warn);

  /// The store as kernels address it, by the reads that `stage` or `fetch` has changed.
  const RowTable& table() const { return table_; }

  bool stages() const { return staging_ != nullptr; }

  bool has_every_row() const { return layout_.cached == layout_.nodes; }

  // Each of these queues the copying of a batch's missing rows on the copy stream, to the room of
  // that one of the batches in flight. It changes the batch's `reads` of the table in place.

  /// The reads are in the host's memory. The copy stream must have taken the batch before.
  gpu::ReadCounts stage(const std::vector<std::span<NodeId>>& reads, std::size_t room);

  /// The reads and the counts are in the GPU's.
  void fetch(const std::vector<std::span<NodeId>>& reads, std::size_t room,
             gpu::ReadCounts* counts);

 private:
  struct Staging {
    Staging(const GpuStoreLayout& layout, std::uint64_t row_bytes, const Warn& warn);

    HugeBuffer rows;
    gpu::Pin pin;
    HugeBuffer places;  ///< For each node: its place among `missing` plus one, or 0.
    std::vector<NodeId> missing;
  };

  std::uint64_t first_row_of(std::size_t room) const {
    return layout_.cached + room * layout_.staged;
  }
  void fill_cache();
  void copy_rows(std::span<const NodeId> rows, std::byte* out) const;

  RowTable host_;
  GpuStoreLayout layout_;
  Path file_;
  RowCache cached_;  ///< Which rows the GPU holds, for the host to look up.
  gpu::Pin pin_;
  std::unique_ptr<Staging> staging_;
  std::unique_ptr<gpu::Buffer> rows_;
  std::unique_ptr<gpu::Buffer> ranks_;
  std::unique_ptr<gpu::Buffer> places_;  ///< And then the rows that have them.
  std::unique_ptr<gpu::Buffer> scales_;
  RowTable table_;
};

}  // namespace millrace

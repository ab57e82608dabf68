#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/file.h"
#include "base/huge_buffer.h"
#include "engine/features/cuda/layout.h"
#include "engine/features/row_table.h"
#include "engine/gpu/memory.h"
#include "engine/gpu/runtime.h"
#include "engine/graph/graph.h"

namespace millrace {

/// The GPU's tier of one table's features: the hottest rows in its memory, over the host's tiers.
///
/// Kernels read the other rows straight from the host's table if that can be pinned. If it cannot,
/// or is a mapped file, each batch's missing rows are staged: gathered on the host, once each, and
/// copied in behind the cache.
class GpuStore {
 public:
  /// `pinnable` is the memory of `host`'s table, or empty if that is a file. `file` names it.
  GpuStore(const RowTable& host, const GpuStoreLayout& layout, std::span<std::byte> pinnable,
           Path file, const Warn& warn);

  /// The store as kernels address it. All its tiers have one type.
  const RowTable& table() const { return table_; }

  bool stages() const { return staging_ != nullptr; }

  struct Staged {
    std::uint64_t hits = 0;
    std::uint64_t bytes = 0;  ///< Of the rows that were copied.
  };

  /// Gathers a batch's missing rows on the host, and changes its `reads` of the table, in place, to
  /// rows of `table()`. The copy stream must have finished with the batch before.
  Staged stage(const std::vector<std::span<NodeId>>& reads);

  /// Queues their copy on the copy stream, over those of the batch before.
  void send_staged();

 private:
  struct Staging {
    Staging(const GpuStoreLayout& layout, std::uint64_t row_bytes, const Warn& warn);

    HugeBuffer rows;
    gpu::Pin pin;
    HugeBuffer places;  ///< For each node: its place among `missing` plus one, or 0.
    std::vector<NodeId> missing;
  };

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
  RowTable table_;
};

}  // namespace millrace

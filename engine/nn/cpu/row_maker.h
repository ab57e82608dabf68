#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "engine/features/read_ahead.h"
#include "engine/nn/cpu/edge_rows.h"
#include "engine/nn/cpu/fetch_list.h"

namespace millrace {

/// Writes runs of the rows of a matrix that has one for each of a block's destinations, from any
/// number of threads.
class RowMaker {
 public:
  /// With `fetched`, what `locate` listed is in the core's cache.
  using Fill = std::function<void(std::uint64_t first, std::uint64_t count, bool fetched)>;

  RowMaker(const Source& source, const Block& block, bool with_self, Fill fill)
      : table_(table_of(source)),
        block_(block),
        selves_(with_self ? source.nodes : std::span<const NodeId>()),
        reads_table_(!source.hidden.defined()),
        fill_(std::move(fill)) {}

  void fill(std::uint64_t first, std::uint64_t count, bool fetched) const {
    fill_(first, count, fetched);
  }

  /// Starts bringing what those rows are made from off the disk, if it is there.
  void read_ahead(std::uint64_t first, std::uint64_t count) const {
    if (!table_.on_disk) return;
    for (const std::span<const NodeId> rows : inputs(first, count)) start_reading(table_, rows);
  }

  /// Lists what they are made from. Returns whether all of it found room.
  bool locate(std::uint64_t first, std::uint64_t count, FetchList& list) const {
    const auto [selves, sources] = inputs(first, count);
    return list.add(table_, selves) && list.add(table_, sources);
  }

  bool reads_table() const { return reads_table_; }
  std::uint64_t bytes_read() const { return block_.sources.size() * table_.row_bytes(); }

 private:
  std::array<std::span<const NodeId>, 2> inputs(std::uint64_t first, std::uint64_t count) const {
    return {selves_.empty() ? selves_ : selves_.subspan(first, count),
            block_.sources.first(block_.offsets[first + count]).subspan(block_.offsets[first])};
  }

  RowTable table_;
  Block block_;
  std::span<const NodeId> selves_;
  bool reads_table_;
  Fill fill_;
};

}  // namespace millrace

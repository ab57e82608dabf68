#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "engine/features/read_ahead.h"
#include "engine/nn/cpu/edge_rows.h"
#include "engine/nn/cpu/fetch_list.h"

namespace millrace {

/// Writes runs of the rows of a matrix that has one for each of a layer's destinations, from any
/// number of threads.
class RowMaker {
 public:
  /// With `fetched`, what `locate` listed is in the core's cache. `out` is for row `first`.
  using Fill =
      std::function<void(std::uint64_t first, std::uint64_t count, bool fetched, float* out)>;

  /// Adds the columns that `fill` makes from that source.
  void add(const Source& source, const Block& block, bool with_self, Fill fill) {
    inputs_.push_back({table_of(source), block,
                       with_self ? source.nodes : std::span<const NodeId>(), std::move(fill)});
    reads_table_ = reads_table_ || !source.hidden.defined();
    bytes_read_ += block.sources.size() * inputs_.back().table.row_bytes();
  }

  void fill(std::uint64_t first, std::uint64_t count, bool fetched, float* out) const {
    for (const Input& input : inputs_) input.fill(first, count, fetched, out);
  }

  /// Starts bringing what those rows are made from off the disk, if it is there.
  void read_ahead(std::uint64_t first, std::uint64_t count) const {
    for (const Input& input : inputs_) {
      if (!input.table.on_disk) continue;
      for (const std::span<const NodeId> rows : input.rows(first, count))
        start_reading(input.table, rows);
    }
  }

  /// Lists what they are made from. Returns whether all of it found room.
  bool locate(std::uint64_t first, std::uint64_t count, FetchList& list) const {
    return std::ranges::all_of(inputs_, [&](const Input& input) {
      const auto [selves, sources] = input.rows(first, count);
      return list.add(input.table, selves) && list.add(input.table, sources);
    });
  }

  bool has_parts() const { return inputs_.size() > 1; }
  bool reads_table() const { return reads_table_; }
  std::uint64_t bytes_read() const { return bytes_read_; }

 private:
  struct Input {
    RowTable table;
    Block block;
    std::span<const NodeId> selves;
    Fill fill;

    std::array<std::span<const NodeId>, 2> rows(std::uint64_t first, std::uint64_t count) const {
      return {selves.empty() ? selves : selves.subspan(first, count),
              block.sources.first(block.offsets[first + count]).subspan(block.offsets[first])};
    }
  };

  std::vector<Input> inputs_;
  bool reads_table_ = false;
  std::uint64_t bytes_read_ = 0;
};

}  // namespace millrace

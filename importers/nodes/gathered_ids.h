#pragma once

#include <atomic>
#include <vector>

#include "importers/nodes/bits.h"
#include "importers/nodes/names.h"
#include "importers/nodes/node_ids.h"

namespace millrace::importers {

/// The nodes are whichever ids the files mention, in ascending order: integers by value, and names
/// by their bytes. So the order of the rows, and of the threads, changes nothing.
///
/// Small integers are bits of a bitmap, and any other id is an entry of a hash table. Until `seal`
/// settles the nodes' numbers, a 32-bit key stands for each id.
class GatheredIds final : public NodeIds {
 public:
  /// The bitmap takes at most a tenth of `memory`.
  GatheredIds(IdCells cells, std::uint64_t memory);

  /// Adds a column's ids, and gives their keys. Safe from any number of threads.
  void gather(const Rows& rows, std::size_t column, std::span<std::uint32_t> keys);

  struct Extent {
    std::uint64_t count = 0;
    std::uint64_t least = 0;  ///< These two are of the small integers alone.
    std::uint64_t largest = 0;
  };

  /// Of the ids so far.
  Extent extent() const;

  /// What `find` says of an id that was not gathered, after the words "the id 7".
  void explain_absence(std::string text) { absence_ = std::move(text); }

  /// Ends the gathering. The functions below need that.
  void seal();

  /// The ids that are names, in order. Those that were gathered first have the lowest numbers.
  std::span<const Names::Entry> names() const {
    return std::span(sorted_others_).first(cells_.type == IdType::kText ? size_ : 0);
  }

  /// Replaces keys by their nodes.
  void resolve(std::span<std::uint32_t> keys) const;

  std::uint64_t size() const override { return size_; }
  IdType type() const override { return cells_.type; }
  void find(const Rows& rows, std::size_t column, std::span<NodeId> out) const override;
  void for_each(const std::function<void(Integer, std::string_view)>& visit) const override;

 private:
  std::optional<std::uint32_t> small_id(const Rows& rows, std::size_t column,
                                        std::size_t row) const;
  std::span<const std::uint64_t> used_words() const;

  IdCells cells_;
  std::uint64_t small_limit_;  ///< An integer below it is its own key. Others' keys follow.
  Bits small_;
  std::atomic<std::uint64_t> small_end_ = 0;
  Names others_;
  std::string absence_;

  std::uint64_t size_ = 0;
  std::optional<std::uint32_t> gapless_from_;  ///< The first id, if they are small and consecutive.
  std::vector<NodeId> first_of_word_;
  std::vector<NodeId> node_of_other_;
  std::vector<Names::Entry> sorted_others_;
  std::size_t negatives_ = 0;  ///< How many of those come before the small integers.
};

}  // namespace millrace::importers

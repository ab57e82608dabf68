#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "engine/dataset/dataset.h"
#include "engine/graph/graph.h"

namespace millrace {

// A node's number changes when others are added, and its original id does not. What must follow a
// node from one dataset to the next is keyed by these hashes.

/// The 64-bit FNV-1a hash of an id. An integer is spelt in decimal, so 17 and "17" are one id.
std::uint64_t id_hash(std::string_view id);

/// Tells apart the rows of two tables that have the same id. A plain graph's table has no name.
inline std::uint64_t hash_in(std::string_view table, std::uint64_t hash) {
  return table.empty() ? hash : hash ^ id_hash(table);
}

/// Shows `visit` the `id_hash` of each node's original id, in the nodes' order. It holds none.
void for_each_id_hash(const Dataset& dataset, const std::stop_token& stop,
                      const std::function<void(NodeId node, std::uint64_t hash)>& visit);

/// A set of nodes by their `id_hash`es, which holds in any dataset and is small enough for a
/// model's metadata. It keeps 40 bits of each, so a set of a million also has one stranger in a
/// million.
class NodeSet {
 public:
  /// With more, the text would not fit the header that other readers of a safetensors file allow.
  static constexpr std::uint64_t kMostNodes = 10'000'000;

  /// Nothing if the text is damaged.
  static std::optional<NodeSet> parse(std::string_view text);

  void add(const std::vector<std::uint64_t>& hashes);
  bool contains(std::uint64_t hash) const;
  std::uint64_t size() const { return keys_.size(); }

  /// The gaps between the sorted keys. Each is digits of base 32, the lowest first, in which
  /// 'A' to '`' stand for a last digit and '!' to '@' for any other.
  std::string text() const;

 private:
  std::vector<std::uint64_t> keys_;  ///< Ascending.
};

}  // namespace millrace

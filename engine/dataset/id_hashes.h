#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string_view>

#include "engine/dataset/dataset.h"
#include "engine/graph/graph.h"

namespace millrace {

// A node's number changes when others are added, and its original id does not. What must follow a
// node from one dataset to the next is keyed by these hashes.

/// The 64-bit FNV-1a hash of an id. An integer is spelt in decimal, so 17 and "17" are one id.
std::uint64_t id_hash(std::string_view id);

/// Shows `visit` the `id_hash` of each node's original id, in the nodes' order. It holds none.
void for_each_id_hash(const Dataset& dataset, const std::stop_token& stop,
                      const std::function<void(NodeId node, std::uint64_t hash)>& visit);

}  // namespace millrace

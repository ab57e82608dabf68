#pragma once

#include <cstddef>
#include <span>
#include <stop_token>

#include "engine/features/encoding.h"
#include "engine/graph/graph.h"

namespace millrace {

/// Whether the dataset's feat.bin is already the table of the encoding's inputs. Refuses a dataset
/// that cannot give them. `owner` is what the message calls the encoding's model.
bool is_encoded(const Encoding& encoding, const Dataset& dataset, const std::string& owner);

/// Fills `out` with every node's inputs, as `type`. `offsets` give the degrees. A value that
/// becomes no finite number is refused with its row and column.
void encode_features(const Encoding& encoding, const Dataset& dataset,
                     std::span<const EdgeOffset> offsets, FeatureType type,
                     std::span<std::byte> out, const std::stop_token& stop);

}  // namespace millrace

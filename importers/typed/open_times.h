#pragma once

#include "importers/sources/typed_parts.h"

namespace millrace::importers {

/// Finds where a node type, a relation or a target has its times. `table` is its own, if it has
/// one, and `taken` are columns of that which hold something else.
void find_times(TypedPart& part, const std::optional<NodeTable>& table,
                std::span<const std::size_t> taken);

/// Once all references are known: follows each time_from, and sets the dataset's unit. Refuses
/// ticks beside real times, unless only a column's name made them times.
void settle_times(TypedParts& typed);

/// For a relation, or a type with references, that has no times: looks for a column that could give
/// them. Where other rows have times that is refused, and otherwise it gets a warning.
void check_unread_times(TypedPart& part, const Table& table, std::span<const std::size_t> taken,
                        const TypedParts& typed);

/// Refuses a target's times unless they are in the dataset's unit, which it sets if there is none.
void check_target_times(const TargetPart& target, TypedParts& typed);

/// The events that a target for the node type `owner` is made from.
EventSource find_events(const Forecast& forecast, std::size_t owner, const TypedParts& typed);

}  // namespace millrace::importers

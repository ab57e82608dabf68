#pragma once

#include <stop_token>

#include "engine/dataset/dataset.h"

namespace millrace {

// For a dataset with times whose other arrays are sound. Each takes the place of one of its parts,
// and throws Error{Kind::kInvalid} at the first fault.

/// A table's times lie within the manifest's span.
void check_row_times(const Dataset& dataset, std::size_t table, const std::stop_token& stop);

/// A relation's times do too, rise in each row and are not before their sources'.
void check_edge_times(const Dataset& dataset, std::size_t relation, const std::stop_token& stop);

/// A target's examples are in order, and about rows that exist by then.
void check_examples(const Dataset& dataset, std::size_t target, const std::stop_token& stop);

}  // namespace millrace

#pragma once

#include <span>
#include <stop_token>

#include "engine/dataset/dataset.h"

namespace millrace {

/// Fills `out` with a label for each node. label.bin may hold integers or floats, of 32 or 64
/// bits; negative values and NaN mean unlabelled. Without the file, labels are random, and the
/// same on every call. With targets.bin, a node that has any target is of class 0.
void load_labels(const Dataset& dataset, std::span<Label> out, const std::stop_token& stop);

/// Fills `out` with the rows of targets.bin, in which NaN stands for no value.
void load_targets(const Dataset& dataset, std::span<float> out, const std::stop_token& stop);

}  // namespace millrace

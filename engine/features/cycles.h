#pragma once

#include "engine/features/encoding.h"

namespace millrace {

/// Takes from the dates' encoders each period that the training labels do not follow. Its waves
/// would only give a model more ways to tell single nodes apart, and so to learn them by heart. It
/// reads a bounded sample of the training nodes, and the label of no other.
void drop_idle_cycles(const Dataset& dataset, Encoding& encoding);

}  // namespace millrace

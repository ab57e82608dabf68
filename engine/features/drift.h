#pragma once

#include <string>
#include <vector>

#include "engine/features/encoding.h"

namespace millrace {

/// A warning for each of the first few columns that the dataset has far from how the encoders knew
/// them: missing, of other categories, or out of range. The encoder of dates that have moved on, as
/// those of a last visit do, moves with them, so that it reads their age.
std::vector<std::string> follow_drift(Encoding& encoding, const Dataset& dataset);

}  // namespace millrace

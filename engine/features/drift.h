#pragma once

#include <string>
#include <vector>

#include "engine/features/encoding.h"

namespace millrace {

/// A warning for each of the first few columns that the dataset has far from how the encoders knew
/// them: missing, of other categories, or out of range.
std::vector<std::string> find_drift(const Encoding& encoding, const Dataset& dataset);

}  // namespace millrace

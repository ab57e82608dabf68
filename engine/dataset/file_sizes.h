#pragma once

#include "engine/dataset/dataset.h"

namespace millrace {

/// Holds each file's size against meta.txt and the other files. On a mismatch, throws
/// Error{Kind::kInvalid} with both numbers and the cause that best explains them.
void check_file_sizes(const Dataset& dataset);

}  // namespace millrace

#pragma once

#include "job/config.h"

namespace millrace {

/// Refuses options that are each in their range, and do not go together. Until the architecture is
/// known, as before an --init-from model has been read, what depends on that is not checked.
void check_together(const JobConfig& config, bool architecture_known);

}  // namespace millrace

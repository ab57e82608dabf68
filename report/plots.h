#pragma once

#include "report/figures.h"

namespace millrace {

/// The sections that show a model's errors, from what worker/diagnostics.h makes.
Html diagnostic_sections(const Figures& diagnostics);

}  // namespace millrace

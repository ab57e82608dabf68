#pragma once

#include <CLI/CLI.hpp>

#include "millrace/v1/job.pb.h"

namespace millrace {

/// Adds the flags that refine the model, and choose the sampler, the task and how it is learnt.
void add_model_flags(CLI::App& command, v1::JobSpec& spec);

}  // namespace millrace

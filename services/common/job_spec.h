#pragma once

#include "millrace/v1/job.pb.h"
#include "worker/job_config.h"

namespace millrace {

// The one place that knows a job's defaults and limits, however the job arrives.

/// The defaults that depend on neither another option nor the host.
v1::JobSpec default_spec();

/// Throws Error{Kind::kInvalid}, naming the flag, for a field that is set to something unusable.
void check_spec(const v1::JobSpec& spec);

/// Checks `given` and fills in every default, for a host with `cores` cores.
v1::JobSpec settle_spec(const v1::JobSpec& given, int cores);

/// A settled spec as the workers' plain struct.
JobConfig to_config(const v1::JobSpec& spec);

}  // namespace millrace

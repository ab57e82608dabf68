// The GPU source, compiled for the host.
#include "engine/sampling/cuda/sampler.cu"        // NOLINT(bugprone-suspicious-include)
#include "engine/sampling/cuda/timed_sampler.cu"  // NOLINT(bugprone-suspicious-include)

// The GPU source, compiled for the host.
#include "engine/sampling/cuda/uniform_sampler.cu"  // NOLINT(bugprone-suspicious-include)

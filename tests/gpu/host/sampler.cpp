// The GPU source, compiled for the host.
#include "engine/sampling/cuda/sampler.cu"  // NOLINT(bugprone-suspicious-include)

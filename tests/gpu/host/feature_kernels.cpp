// The GPU source, compiled for the host.
#include "engine/features/cuda/kernels.cu"  // NOLINT(bugprone-suspicious-include)

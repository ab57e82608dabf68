// The GPU source, compiled for the host.
#include "engine/nn/cuda/kernels.cu"  // NOLINT(bugprone-suspicious-include)

// The GPU source, compiled for the host.
#include "engine/nn/cuda/attend.cu"  // NOLINT(bugprone-suspicious-include)

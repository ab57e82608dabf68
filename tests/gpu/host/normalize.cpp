// The GPU source, compiled for the host.
#include "engine/nn/cuda/normalize.cu"  // NOLINT(bugprone-suspicious-include)

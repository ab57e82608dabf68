// The GPU source, compiled for the host.
#include "engine/features/cuda/kernels.cu"  // NOLINT(bugprone-suspicious-include)
#include "engine/nn/cuda/attend.cu"         // NOLINT(bugprone-suspicious-include)
#include "engine/nn/cuda/kernels.cu"        // NOLINT(bugprone-suspicious-include)
#include "engine/nn/cuda/loss.cu"           // NOLINT(bugprone-suspicious-include)
#include "engine/nn/cuda/normalize.cu"      // NOLINT(bugprone-suspicious-include)

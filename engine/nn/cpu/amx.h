#pragma once

#include "engine/nn/cpu/products.h"

namespace millrace {

/// Whether libtorch's oneDNN has AMX to use here.
bool onednn_has_amx();

/// As `multiply_bf16`, by oneDNN's micro-kernel, for a left factor whose `a_step` is 1. That takes
/// AMX where there is one, and runs on any CPU with AVX-512.
void multiply_on_amx(const Product& product);

}  // namespace millrace

#!/usr/bin/env bash
set -euo pipefail

if [[ -e .git ]]; then
  MILLRACE_REVISION=$(git rev-parse --short HEAD)
fi
# shellcheck disable=SC2086  # The compiler's package sets CMAKE_ARGS to several words.
cmake $CMAKE_ARGS -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_PREFIX_PATH="$PREFIX" \
  -DMILLRACE_CUDA="$MILLRACE_CUDA" -DMILLRACE_REVISION="${MILLRACE_REVISION:-}"
cmake --build build --parallel "$CPU_COUNT"
cmake --install build --strip
"$PYTHON" -m pip install --no-deps --no-build-isolation ./python

#!/usr/bin/env bash
# Builds the engine against a PyTorch wheel, and runs every GPU test and the GPU benchmark, on a
# host with no network. bench/pack.py packs the rest of what it needs.
#
# usage: [PYTHON=python3] bench/gpu_host.sh [build] [test] [bench] [sanitize]    (default: all)
set -euo pipefail
cd "$(dirname "$(readlink -f "$0")")/.."
python=${PYTHON:-python3}
work=$PWD/build/gpu-host
pack=$work/pack

# The first GPU's architecture, as in "9.0". Nothing, if there is no GPU.
architecture=$("$python" -c 'import torch
if torch.cuda.is_available(): print("%d.%d" % torch.cuda.get_device_capability())')

tests=(gpu_tests gpu_job_tests)
# Those all skip without a GPU, so the host then plays one.
[[ -n $architecture ]] || tests+=(host_gpu_tests host_gpu_job_tests)

step_build() {
  if [[ ! -f gpu-pack/pack.tar.gz ]]; then
    echo "error: there is no gpu-pack/pack.tar.gz. Run bench/pack.py where ./dev has built." >&2
    exit 2
  fi
  mkdir -p "$pack"
  tar -xzf gpu-pack/pack.tar.gz -C "$pack"
  local torch
  torch=$("$python" -c 'import torch; print(torch.utils.cmake_prefix_path)')
  cmake -S . -B "$work" -G Ninja --log-level=ERROR -DCMAKE_PREFIX_PATH="$pack;$torch" \
    -DCMAKE_EXE_LINKER_FLAGS="-L$pack/lib -Wl,-rpath,$pack/lib" -DMILLRACE_SERVICES=OFF \
    -DMILLRACE_TESTS=ON -DMILLRACE_CUDA=ON -DTORCH_CUDA_ARCH_LIST="${architecture:-9.0}"
  cmake --build "$work" --parallel "$(nproc)" --target millrace-runner "${tests[@]}"
}

step_test() {
  MILLRACE_TEST_GPUS=8000 ctest --test-dir "$work" --output-on-failure --no-tests=error \
    --timeout 300 --tests-regex "^($(IFS='|' && echo "${tests[*]}"))\\."
}

step_sanitize() {
  if [[ -z $architecture ]]; then
    echo "compute-sanitizer: skipped, as there is no GPU"
    return
  fi
  export PYTORCH_NO_CUDA_MEMORY_CACHING=1
  check() {
    compute-sanitizer --tool "$1" --error-exitcode 1 "$work/tests/gpu_tests" --gtest_brief=1 \
      --gtest_filter="$2"
  }
  # One test left out fails an allocation on purpose, and another pins 17 GB.
  check memcheck '-*OutOfMemory*:*Past32Bits'
  # Only the tests without cuBLAS, whose writes this tool may not see. No kernel of Millrace's has
  # shared memory or a barrier, which is what the other two tools check.
  check initcheck 'GpuSampler.*:*MeanAndSelf*:*Gather*-*Past32Bits'
}

step_bench() {
  "$python" bench/gpu_step.py --runner "$work/bench/millrace-runner" --cora "$pack/cora" \
    --work "$work"
}

[[ $# -gt 0 ]] || set -- build test bench sanitize
for step; do
  if ! declare -F "step_$step" >/dev/null; then
    echo "error: there is no step '$step'. The steps are build, test, bench and sanitize." >&2
    exit 2
  fi
  "step_$step"
done

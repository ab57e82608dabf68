#!/usr/bin/env bash
# Builds the engine against a PyTorch wheel, and runs every GPU test and the GPU benchmarks, on a
# host with no network. bench/pack.py packs the rest of what it needs.
#
# usage: [PYTHON=python3] bench/gpu_host.sh FOLDER [build] [test] [bench] [models] [sanitize]
#
# It runs those steps, or all. Each builds first if it must, ends within STEP_SECONDS (570), and
# writes FOLDER/STEP.log. Figures are added to FOLDER/figures.jsonl. A failure stops nothing else.
set -uo pipefail
all_steps=(build test bench models sanitize)
if [[ $# -eq 0 || " ${all_steps[*]} " == *" $1 "* ]]; then
  echo "usage: bench/gpu_host.sh FOLDER [STEP...], where the steps are: ${all_steps[*]}" >&2
  exit 2
fi
mkdir -p "$1" || exit 2
out=$(readlink -f "$1")
shift
script=$(readlink -f "$0")
cd "$(dirname "$script")/.." || exit 2
python=${PYTHON:-python3}
work=$PWD/build/gpu-host
pack=$work/pack

step_build() {
  [[ -f $work/built ]] && { cmake --build "$work" --parallel "$(nproc)" --target millrace-runner "${tests[@]}"; return; }
  if [[ ! -f gpu-pack/pack.tar.gz ]]; then
    echo "error: there is no gpu-pack/pack.tar.gz. Run bench/pack.py where ./dev has built." >&2
    return 2
  fi
  mkdir -p "$pack"
  tar -xzf gpu-pack/pack.tar.gz -C "$pack" || return
  local torch
  torch=$("$python" -c 'import torch; print(torch.utils.cmake_prefix_path)')
  cmake -S . -B "$work" -G Ninja --log-level=ERROR -DCMAKE_PREFIX_PATH="$pack;$torch" \
    -DCMAKE_EXE_LINKER_FLAGS="-L$pack/lib -Wl,-rpath,$pack/lib" -DMILLRACE_SERVICES=OFF \
    -DMILLRACE_TESTS=ON -DMILLRACE_CUDA=ON -DTORCH_CUDA_ARCH_LIST="${architecture:-9.0}" || return
  # As much as compiles, so that one fault leaves the other programs to run.
  cmake --build "$work" --parallel "$(nproc)" --target millrace-runner "${tests[@]}" -- -k 0
  local status=$?
  touch "$work/built"
  "$python" bench/gpu_kernels.py "$work/bench/millrace-runner" --figures "$out/figures.jsonl" &&
    return $status
}

step_test() {
  MILLRACE_TEST_GPUS=8000 ctest --test-dir "$work" --output-on-failure --no-tests=error \
    --timeout 120 --tests-regex "^($(IFS='|' && echo "${tests[*]}"))\\."
}

benchmark() {
  "$python" bench/gpu_step.py "$1" --runner "$work/bench/millrace-runner" --pack "$pack" \
    --work "$work" --figures "$out/figures.jsonl"
}
step_bench() { benchmark standard; }
step_models() { benchmark models; }

step_sanitize() {
  # Each array is then an allocation of its own, whose ends and first reads the tools can check.
  export PYTORCH_NO_CUDA_MEMORY_CACHING=1 MILLRACE_GPU_SEPARATE_ARRAYS=1
  local status=0
  check() {
    local command=(compute-sanitizer --tool "$1" --error-exitcode 1 "$work/tests/gpu_tests")
    [[ -n $architecture ]] || command=("$work/tests/host_gpu_tests")
    timeout "$2" "${command[@]}" --gtest_filter="$3" || status=1
  }
  [[ -n $architecture ]] || echo "There is no GPU, so the tests run without compute-sanitizer."
  # One test left out fails an allocation on purpose, and another pins 17 GB.
  check memcheck 330 '-*OutOfMemory*:*Past32Bits'
  # Only the tests without cuBLAS, whose writes this tool may not see.
  check initcheck 120 'GpuSampler.*:*MeanAndSelf*:*Gather*-*Past32Bits'
  check synccheck 90 '*EveryModelAndTask*'
  return $status
}

if [[ -n ${MILLRACE_STEP:-} ]]; then
  # The first GPU's architecture, as in "9.0". Nothing, if there is no GPU.
  architecture=$("$python" -c 'import torch
if torch.cuda.is_available(): print("%d.%d" % torch.cuda.get_device_capability())') || exit
  tests=(gpu_tests gpu_job_tests)
  # Those all skip without a GPU, so the host then plays one.
  [[ -n $architecture ]] || tests+=(host_gpu_tests host_gpu_job_tests)
  [[ $MILLRACE_STEP == build || -f $work/built ]] || step_build
  "step_$MILLRACE_STEP"
  exit
fi

[[ $# -gt 0 ]] || set -- "${all_steps[@]}"
for step; do
  if [[ " ${all_steps[*]} " != *" $step "* ]]; then
    echo "error: there is no step '$step'. The steps are: ${all_steps[*]}" >&2
    exit 2
  fi
done
failed=0
for step; do
  started=$SECONDS
  MILLRACE_STEP=$step PYTHONUNBUFFERED=1 timeout --kill-after 10 "${STEP_SECONDS:-570}" \
    "$script" "$out" 2>&1 | tee "$out/$step.log"
  status=${PIPESTATUS[0]}
  [[ $status == 0 ]] || failed=1
  printf '{"step": "%s", "status": %d, "seconds": %d}\n' "$step" "$status" $((SECONDS - started)) |
    tee -a "$out/figures.jsonl"
done
exit $failed

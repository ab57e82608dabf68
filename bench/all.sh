#!/usr/bin/env bash
# Runs the benchmarks of docs/benchmark.md, one after another, and keeps their output in
# FOLDER. It goes on after a failure.
set -uo pipefail
if [[ $# != 1 || -z ${MILLRACE_TEST_DATA:-} ]]; then
  echo "usage: MILLRACE_TEST_DATA=DIR bench/all.sh FOLDER" >&2
  exit 2
fi
mkdir -p "$1" || exit 2
folder=$(realpath "$1")
data=$(realpath "$MILLRACE_TEST_DATA")
cd "$(dirname "$0")/.." || exit 2
status=0

measure() {
  local started=$SECONDS outcome=done
  ./dev "${@:2}" >"$folder/$1.txt" 2>"$folder/$1.log" || { outcome=FAILED && status=1; }
  echo "$1: $outcome, in $((SECONDS - started)) s"
}

{ git describe --always --dirty && lscpu; } >"$folder/host.txt"
measure typed bench-typed
measure timed bench-typed --timed
measure quality bench-quality --data "$data" --also bf16 int8 --rows cora tolokers tolokers-raw cora-linqs \
  dblp-authors imdb-movies dblp f1-dnf f1-top3 college-msg bitcoin-otc
measure movies bench-quality --data "$data" --also bf16 int8 --rows imdb-movies --seeds 3 4 5 6 7 8
measure chaos bench-chaos
measure recovery bench-recovery --rounds 3
measure service bench-service
measure scoring bench-scoring
measure step bench --cora "$data/cora" --only step shapes cora latency memory accuracy
measure forecast bench-forecast --data "$data"
measure events bench-events
measure recommend bench-recommend --data "$data" --seeds 0 --parts gowalla lastfm-asia blogcatalog cora top-k
measure loader bench-loader --data "$data" --parts batches --rounds 1
measure models bench-models --rounds 1
measure import bench-import --rounds 3
measure cache bench --only cache --rounds 1
exit $status

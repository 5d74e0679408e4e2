#!/bin/bash
# Fuzzes one target with coverage guidance. Needs a C++ compiler, for libFuzzer.
# Usage: tools/fuzz/run.sh TARGET [SECONDS] [LIBFUZZER-OPTION...]
set -euo pipefail
cd "$(dirname "$0")/../.."
target=${1:?name a target from docs/dev/fuzzing.md} seconds=${2:-600}
host=$(rustc --print host-tuple) work=target/fuzz

# With --target, the flags stay off build scripts.
RUSTFLAGS="--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares" \
    cargo build -p offsight-fuzz --features libfuzzer \
    --profile fuzz --target "$host" --target-dir $work

corpus=$work/corpus/$target
mkdir -p "$corpus"
OFFSIGHT_FUZZ=$target OFFSIGHT_FUZZ_CORPUS=$corpus exec "$work/$host/fuzz/fuzz" "$corpus" \
    -artifact_prefix="$work/$target-" -max_total_time="$seconds" -timeout=20 -rss_limit_mb=2048 "${@:3}"

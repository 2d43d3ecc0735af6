#!/bin/sh
# Usage: tests/fuzz/run.sh SECONDS [TARGET...]
# Fuzzes each target for that long. The corpus, the logs and any finding stay in target/fuzz/.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
cd "$here/../.."
seconds=$1
shift
# shellcheck disable=SC2046 # One word per target.
[ $# -gt 0 ] || set -- $(ls "$here/seeds")
out=${CARGO_TARGET_DIR:-target}/fuzz
mkdir -p "$out"

# A plain build of the example would take its place, so each run has a copy.
engine=$(mktemp "$out/engine.XXXXXX")
trap 'rm -f "$engine"' EXIT
RUSTC_WORKSPACE_WRAPPER=$here/rustc.sh "${CARGO:-cargo}" build --locked --example fuzz
install "$out/../debug/examples/fuzz" "$engine"

status=0
for target in "$@"; do
    mkdir -p "$out/$target"
    # The journal flushes what it writes, which is quick only in memory.
    if FUZZ_TARGET=$target TMPDIR=/dev/shm "$engine" -max_total_time="$seconds" -max_len=8192 \
        -timeout=60 -dict="$here/words.dict" -artifact_prefix="$out/$target-" \
        "$out/$target" "$here/seeds/$target" >"$out/$target.log" 2>&1; then
        echo "$target: $(grep DONE "$out/$target.log")"
    else
        echo "$target: FAILED, see $out/$target.log"
        status=1
    fi
done
exit $status

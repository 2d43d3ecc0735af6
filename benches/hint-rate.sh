#!/bin/sh
# Usage: benches/hint-rate.sh DIRECTORY...
# Reads each directory's docs (*.md, *.mdx, *.rst, *.txt, *.adoc) through a read-only agent view,
# and prints how many were read and every hint. HOLDFS is the program (default: holdfs on PATH).
set -eu

fail() {
    echo "error: $1" >&2
    exit "${2:-1}"
}

[ $# -gt 0 ] || fail "usage: $0 DIRECTORY..." 2
holdfs=${HOLDFS:-holdfs}
command -v "$holdfs" >/dev/null || fail "there is no $holdfs; set HOLDFS to the program's path"
scratch=$(mktemp -d) view=
export XDG_STATE_HOME="$scratch/state"
trap '{ [ -z "$view" ] || "$holdfs" unmount "$view"; } && rm -rf "$scratch"' EXIT
trap 'exit 1' INT TERM

for project; do
    view=$("$holdfs" -C "$project" mount --view agent --read-only 2>"$scratch/said") ||
        fail "cannot mount $project: $(cat "$scratch/said")"
    find "$view" -type f \( -name '*.md' -o -name '*.mdx' -o -name '*.rst' -o -name '*.txt' \
        -o -name '*.adoc' \) -exec cat {} + >/dev/null || echo "some files were not read" >&2
    "$holdfs" unmount "$view" >/dev/null 2>&1 || fail "cannot unmount $view"
    view=
    "$holdfs" -C "$project" log --reads >"$scratch/log"
    awk -v project="$project" '
        $3 == "seen" { files++ }
        $3 == "hint" { hints++; print }
        END { printf "%s: %d files, %d hints\n", project, files, hints }' "$scratch/log"
done

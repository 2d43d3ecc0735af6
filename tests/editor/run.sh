#!/bin/sh
# Usage: tests/editor/run.sh [--test-name-pattern=PATTERN] [FILE...]
# Runs the scenarios with code-server and Chromium against the holdfs that was built last, or the
# one in HOLDFS_TEST_PROGRAM. They get a network with only loopback, and their mounts and processes
# end with this script.
set -eu

here=$(dirname "$(realpath "$0")")
target=$(realpath -m "${CARGO_TARGET_DIR:-$here/../../target}")
HOLDFS_TEST_PROGRAM=$(realpath -e "${HOLDFS_TEST_PROGRAM:-$target/debug/holdfs}")
export HOLDFS_TEST_PROGRAM HOLDFS_TEST_SCREENS="$target/screens"

# code-server brings a Node that runs TypeScript.
node=$("$here/pinned.sh" code-server)/bin/node
modules=$("$here/pinned.sh" playwright-core)/node_modules
ln -sfn "$modules" "$here/node_modules"

case " $* " in *".ts "*) ;; *) set -- "$@" "$here"/*.test.ts ;; esac
set -- "$node" --test --test-concurrency=1 --test-reporter=spec "$@"
set -- unshare --user --map-root-user --net --mount --pid --kill-child --mount-proc \
    sh -c '/bin/ip link set lo up && "$@"; exit' sh "$@"
if [ "$(id -u)" = 0 ]; then
    # A copy of somebody else's view would delay its unmount. Only root can drop those copies.
    set -- unshare --mount --propagation private \
        sh -c 'umount -a -l -c -t fuse.holdfs; exec "$@"' sh "$@"
fi
exec "$@"

#!/bin/sh
# Usage: tests/editor/pinned.sh NAME
# Prints the directory in which .ci/packages has installed a package of fixtures/tool-versions.
set -eu

version=$(awk -v name="$1" '$1 == name { print $4 }' "$(dirname "$0")/../../fixtures/tool-versions")
dir=/usr/local/lib/holdfs-tests/$1-$version
if [ ! -d "$dir" ]; then
    echo "error: $dir is missing: run \`.ci/packages tools\`" >&2
    exit 1
fi
echo "$dir"

#!/bin/sh
# Usage: tests/editor/lint.sh
# Checks the scenarios' types, style and layout, with the extension's tools.
set -eu
cd "$(dirname "$0")"

modules=$(./pinned.sh playwright-core)/node_modules
ln -sfn "$modules" node_modules
PATH=$PWD/../../editors/vscode/node_modules/.bin:$PATH
tsc
eslint --max-warnings 0 .
prettier --check --log-level warn .

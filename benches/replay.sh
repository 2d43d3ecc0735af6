#!/bin/sh
# Usage: benches/replay.sh REPOSITORY...
# Makes each repository's last commits again in an agent view, and approves whatever waits after
# each. Prints the approvals per 100 commits by cause, and the share of them that is for something
# that could run. A repository may be bare, and is only read. A merge counts as one commit.
#
# HOLDFS is the program (default: holdfs on PATH), and COMMITS how many to replay (200). BUILD is a
# shell command that runs in a jail after every EVERY commits (20) and may fail. RUN_OPTIONS are
# for that jail. DETAILS is a file that gets one line for each approval. It needs jq.
set -eu
export LC_ALL=C

fail() {
    echo "error: $1" >&2
    exit "${2:-1}"
}

[ $# -gt 0 ] || fail "usage: $0 REPOSITORY..." 2
commits=${COMMITS:-200} every=${EVERY:-20} build=${BUILD:-}
case $commits$every in *[!0-9]*) fail "COMMITS and EVERY must be numbers" 2 ;; esac
[ "$every" -gt 0 ] || fail "EVERY must be at least 1" 2
holdfs=$(command -v "${HOLDFS:-holdfs}") || fail "there is no ${HOLDFS:-holdfs}; set HOLDFS to the program's path"
holdfs=$(realpath "$holdfs")
command -v jq >/dev/null || fail "there is no jq; install it"

# These rules hold a file for its kind or its place. They know of no tool that runs or obeys it.
VAGUE='unknown dot-file dot-directory top-configuration package-configuration template-of-held
ambiguous-name symlink archive certificate moved renamed held-parent closed-directory unread git-waited'

work=$(mktemp -d)
clean_up() {
    [ ! -e "$work/view/.git" ] || in_project unmount >/dev/null 2>&1
    rm -rf --one-file-system "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

# Runs a command without the user's git settings, hooks and rules.
apart() {
    XDG_CONFIG_HOME=$work/config XDG_STATE_HOME=$work/state \
        GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 "$@"
}

in_project() {
    (cd "$work/project" && apart "$holdfs" "$@")
}

agents_git() {
    apart git -C "$work/view" -c user.name=Agent -c user.email=agent@example.invalid \
        -c gc.auto=0 -c maintenance.auto=false "$@"
}

# Whether the edit of PATH in the present commit has a line that is neither blank nor a comment.
has_code() {
    git -C "$repository" --literal-pathspecs diff-tree -p -U0 --text "$parent" "$commit" -- "$1" >"$work/lines"
    grep -aqE '^(old|new) mode ' "$work/lines" ||
        sed '1,/^@@/d' "$work/lines" | grep -aE '^[-+]' | grep -aqvE '^.[[:space:]]*($|(#|//)([[:space:]]|$))'
}

# Reads a change's "RULE<tab>STATE<tab>PATH" lines. Prints "runs RULE PATH" for the first file that
# could run, or else "idle CAUSE PATH" for the first file.
classify() {
    idle=
    while IFS='	' read -r rule state path; do
        if echo "$VAGUE" | tr ' ' '\n' | grep -qxF "$rule"; then
            cause=$rule
        elif [ ! -e "$work/view/$path" ]; then
            cause=$rule:deleted
        elif ! git -C "$repository" cat-file -e "$commit:$path" 2>/dev/null; then
            cause=$rule:built
        elif [ "$state" != edited ]; then
            cause=$rule:$state
        elif [ "$rule" = executable ] && ! head -c 4 "$work/view/$path" | grep -aqE '^(#!|.ELF)'; then
            cause=$rule:no-program
        elif ! has_code "$path" </dev/null; then
            cause=$rule:comments
        else
            printf 'runs %s %s\n' "$rule" "$path"
            return
        fi
        idle=${idle:-idle $cause $path}
    done
    printf '%s\n' "$idle"
}

# The lines for classify, of the first change in the queue. Its leading rule comes first.
files_of_first_change() {
    jq -r '.held[0].paths[]' "$work/status" | in_project explain --json --stdin >"$work/rules"
    jq -r --slurpfile rules "$work/rules" '.held[0] as $change
        | [$change.paths[] as $path
            | [$change.effects[] | select(.path == $path) | .text] as $effects
            | [ first(($rules[] | select(.path == $path and .verdict != "pass") | .rule), $change.rule),
                if $effects != [] and all($effects[]; test("not known to be inert")) then "unknown-key"
                else "edited" end,
                $path ]]
        | sort_by(.[0] != $change.rule)[] | @tsv' "$work/status"
}

# Approves the queue one change at a time, since an approval can settle other changes.
approve_all() {
    while in_project status --json >"$work/status" && id=$(jq -r '.held[0].id // empty' "$work/status") &&
        [ -n "$id" ]; do
        files_of_first_change >"$work/files"
        classify <"$work/files" | sed "s/^/$commit /" >>"$work/approvals"
        in_project approve "$id" >"$work/output" 2>&1 || fail "after $commit: $(cat "$work/output")"
    done
}

start_at() {
    rm -rf "$work/project" "$work/state"
    mkdir -p "$work/view"
    apart git init -q -b main --object-format="$(git -C "$repository" rev-parse --show-object-format)" "$work/project"
    git -C "$repository" rev-list --objects --no-object-names "$1^{tree}" |
        git -C "$repository" pack-objects -q --stdout |
        apart git -C "$work/project" index-pack --stdin >/dev/null
    apart git -C "$work/project" read-tree -u --reset "$(git -C "$repository" rev-parse "$1^{tree}")"
    apart git -C "$work/project" -c user.name=User -c user.email=user@example.invalid \
        commit -q --allow-empty -m Start
    in_project mount "$work/view" --view agent >"$work/output" 2>&1 || fail "$(cat "$work/output")"
}

replay() {
    git -C "$repository" log --first-parent --min-parents=1 --max-count="$commits" --reverse \
        --format='%H %P' HEAD -- | cut -d ' ' -f 1,2 >"$work/commits"
    [ -s "$work/commits" ] || fail "$repository has no commits to replay"
    start_at "$(head -n 1 "$work/commits" | cut -d ' ' -f 2)"
    : >"$work/approvals"
    count=0 builds=0 failed=0
    while read -r commit parent <&3; do
        git -C "$repository" diff-tree -p --binary "$parent" "$commit" >"$work/patch"
        [ ! -s "$work/patch" ] || agents_git apply --index --whitespace=nowarn "$work/patch" 3<&-
        agents_git commit -q --allow-empty -m "$commit" 3<&-
        count=$((count + 1))
        if [ -n "$build" ] && [ $((count % every)) -eq 0 ]; then
            builds=$((builds + 1))
            # shellcheck disable=SC2086 # The options are several words.
            in_project run --no-review ${RUN_OPTIONS:-} -- sh -c "$build" </dev/null >"$work/output" 2>&1 3<&- || {
                failed=$((failed + 1))
                tail -n 20 "$work/output" | tr '\000-\011\013-\037\177' '?' >&2
            }
        fi
        approve_all
    done 3<"$work/commits"
    in_project unmount >"$work/output" 2>&1 || [ ! -e "$work/view/.git" ] || fail "$(cat "$work/output")"
    [ "$(apart git -C "$work/project" rev-parse 'HEAD^{tree}')" = "$(git -C "$repository" rev-parse 'HEAD^{tree}')" ] ||
        fail "the replay of $repository did not end with its newest files on the host"
}

report() {
    printf '%s at %.12s: %d commits, %d builds, of which %d failed\n' \
        "$repository" "$(git -C "$repository" rev-parse HEAD)" "$count" "$builds" "$failed"
    cut -d ' ' -f 2,3 "$work/approvals" | sort | uniq -c | sort -k 2,2r -k 1,1nr | awk -v commits="$count" '
        { printf "  %6.1f  %s  %s\n", 100 * $1 / commits, $2, $3; all += $1; runs += $2 == "runs" ? $1 : 0 }
        END { printf "  %6.1f  approvals per 100 commits; %d of %d could run\n", 100 * all / commits, runs, all }'
    [ -z "${DETAILS:-}" ] || cat "$work/approvals" >>"$DETAILS"
}

for repository; do
    replay
    report
done

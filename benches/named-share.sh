#!/bin/sh
# Usage: benches/named-share.sh REPOSITORY...
# Prints how many of each repository's last commits touch a file that an approved file names, how
# many of those touch no other gated file, and how many touch any gated file. Then it lists the most
# frequent named paths. A repository may be bare, and is only read. Merges are left out.
#
# What is named depends on content, so each commit is judged in a checkout of its parent. That is
# slower than unknown-share.sh, and nothing in the checkout is run.
#
# HOLDFS is the program (default: holdfs on PATH), COMMITS how many to go back (500), EVERY the
# distance between the commits that are judged (1), and TOP how many paths to list (10).
set -eu
export LC_ALL=C

fail() {
    echo "error: $1" >&2
    exit "${2:-1}"
}

[ $# -gt 0 ] || fail "usage: $0 REPOSITORY..." 2
holdfs=${HOLDFS:-holdfs} commits=${COMMITS:-500} every=${EVERY:-1} top=${TOP:-10}
case $commits$every$top in *[!0-9]*) fail "COMMITS, EVERY and TOP must be numbers" 2 ;; esac
[ "$every" -gt 0 ] || fail "EVERY must be at least 1" 2
command -v "$holdfs" >/dev/null || fail "there is no $holdfs; set HOLDFS to the program's path"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

# Runs a command without the user's git settings, hooks and rules.
apart() {
    HOME=$work XDG_CONFIG_HOME=$work/config XDG_STATE_HOME=$work/state \
        GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 "$@"
}

# judge COMMIT PARENT: writes "COMMIT VERDICT RULE PATH" for each path that the commit touches.
judge() {
    apart git -C "$work/tree" read-tree --reset -u "$2"
    apart git -C "$work/tree" diff-tree -r -z --name-only --no-renames "$2" "$1" >"$work/raw"
    [ -s "$work/raw" ] || return 0
    tr '\n\0' '?\n' <"$work/raw" >"$work/paths"
    apart "$holdfs" -C "$work/tree" explain --json --stdin <"$work/paths" >"$work/json"
    sed "s/.*\"verdict\":\"\([a-z]*\)\".*/$1 \1/" "$work/json" >"$work/verdicts"
    sed 's/.*"rule":"\([^"]*\)".*/\1/' "$work/json" | paste -d ' ' "$work/verdicts" - "$work/paths"
}

measure() {
    git -C "$1" rev-list --parents --min-parents=1 --no-merges --max-count="$commits" HEAD -- |
        awk -v every="$every" '(NR - 1) % every == 0' >"$work/commits"
    [ -s "$work/commits" ] || fail "$1 has no commits to measure"
    rm -rf "$work/tree"
    apart git init -q --template= --object-format="$(git -C "$1" rev-parse --show-object-format)" \
        "$work/tree"
    git -C "$1" rev-parse --path-format=absolute --git-path objects \
        >"$work/tree/.git/objects/info/alternates"
    while read -r commit parent; do
        judge "$commit" "$parent"
    done <"$work/commits" >"$work/judged"

    printf '%s at %.12s\n' "$1" "$(git -C "$1" rev-parse HEAD)"
    awk -v total="$(wc -l <"$work/commits")" '
        function share(what, n) {
            printf "  %-10s %5.1f%%  %d of %d commits\n", what, 100 * n / total, n, total
        }
        $2 != "pass" { gated[$1]; if ($3 == "named") named[$1]; else other[$1] }
        END {
            for (commit in gated) {
                all++
                some += (commit in named)
                only += !(commit in other)
            }
            share("named", some); share("only named", only); share("gated", all)
        }' "$work/judged"
    sed -n 's/^[^ ]* hold named //p' "$work/judged" | sort | uniq -c | sort -k 1,1nr -k 2 |
        awk -v top="$top" 'NR <= top' | tr '\000-\011\013-\037\177' '?'
}

for repository; do
    measure "$repository"
done

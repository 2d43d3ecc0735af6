#!/bin/sh
# Usage: benches/unknown-share.sh REPOSITORY...
# Prints how many of each repository's last commits touch a file that is held only as `unknown`, how
# many touch any held file, and the most frequent unknown paths. A repository may be bare, and is
# only read. Merges are left out, since they repeat other commits.
#
# HOLDFS is the program (default: holdfs on PATH), COMMITS how many to take (500), and TOP how many
# paths to list (10).
set -eu
export LC_ALL=C

fail() {
    echo "error: $1" >&2
    exit "${2:-1}"
}

[ $# -gt 0 ] || fail "usage: $0 REPOSITORY..." 2
holdfs=${HOLDFS:-holdfs} commits=${COMMITS:-500} top=${TOP:-10}
case $commits$top in *[!0-9]*) fail "COMMITS and TOP must be numbers" 2 ;; esac
command -v "$holdfs" >/dev/null || fail "there is no $holdfs; set HOLDFS to the program's path"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

# Git's -z output as lines. A newline in a name becomes a question mark.
lines() {
    tr '\n\0' '?\n'
}

# A file's rule depends on its mode, its neighbours and whether git tracks it. So paths are judged in
# a repository of placeholders, and nothing of the project's is checked out. What one file names in
# another is lost that way, which can only count more files as unknown.
stand_in() {
    GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_NOSYSTEM=1 git -C "$work/tree" "$@"
}

# Makes the stand-in hold the "MODE<tab>PATH" lines of these files. The last line for a path wins.
lay_out() {
    rm -rf "$work/tree"
    mkdir "$work/tree"
    stand_in init -q --template=
    blob=$(printf '#' | stand_in hash-object -w --stdin)
    cat "$@" | sed "s/	/ $blob	/" | tr '\n' '\0' | stand_in update-index -z --index-info
    stand_in checkout-index --all
}

# Writes "VERDICT RULE MODE<tab>PATH" for each of the paths. One that has had two modes, or has been
# both a file and a directory, takes a round for each.
judge() {
    cp "$work/paths" "$work/pending"
    while [ -s "$work/pending" ]; do
        lay_out "$work/paths" "$work/head" "$work/pending"
        stand_in ls-files -sz | lines | sed 's/ [^	]*//' | sort | comm -12 - "$work/pending" >"$work/round"
        [ -s "$work/round" ] || fail "git refuses the path $(head -n 1 "$work/pending" | cut -f 2-)"
        cut -f 2- "$work/round" |
            XDG_CONFIG_HOME=$work/config XDG_STATE_HOME=$work/state \
                "$holdfs" -C "$work/tree" explain --json --stdin >"$work/json"
        [ "$(wc -l <"$work/json")" -eq "$(wc -l <"$work/round")" ] || fail "explain skipped a path"
        sed 's/.*"verdict":"\([a-z]*\)".*/\1/' "$work/json" >"$work/verdicts"
        sed 's/.*"rule":"\([^"]*\)".*/\1/' "$work/json" | paste -d ' ' "$work/verdicts" - "$work/round"
        comm -13 "$work/round" "$work/pending" >"$work/rest"
        mv "$work/rest" "$work/pending"
    done
}

measure() {
    git -C "$1" rev-list --no-merges --max-count="$commits" HEAD -- >"$work/commits"
    [ -s "$work/commits" ] || fail "$1 has no commits to measure"
    shallow=$(git -C "$1" rev-parse --path-format=absolute --git-path shallow)
    if [ -f "$shallow" ] && grep -qFf "$shallow" "$work/commits"; then
        fail "$1 is too shallow for $commits commits; run git fetch --unshallow there"
    fi
    git -C "$1" ls-tree -rz --full-tree HEAD >"$work/raw"
    lines <"$work/raw" | sed 's/ [^	]*//' >"$work/head"
    # "COMMIT MODE<tab>PATH". A rename touches both names, and a deleted file has its old mode.
    git -C "$1" diff-tree --stdin -r -z --root --no-renames <"$work/commits" >"$work/raw"
    lines <"$work/raw" | awk '
        /^:/ { mode = $5 == "D" ? substr($1, 2) : $2; getline; print commit, mode "\t" $0; next }
        { commit = $1 }' >"$work/touched"
    cut -d ' ' -f 2- "$work/touched" | sort -u >"$work/paths"
    judge >"$work/judged"

    printf '%s at %.12s\n' "$1" "$(git -C "$1" rev-parse HEAD)"
    : >"$work/unknown"
    UNKNOWN=$work/unknown awk -v total="$(wc -l <"$work/commits")" '
        function share(what, set,    n, commit) {
            for (commit in set) n++
            printf "  %-8s %5.1f%%  %d of %d commits\n", what, 100 * n / total, n, total
        }
        { file = substr($0, index($0, "\t") - 6) }
        NR == FNR { verdict[file] = $1; rule[file] = $2; next }
        # A submodule is a plain directory to explain, but the commit that moves it waits.
        verdict[file] != "pass" || $2 == 160000 { held[$1] }
        rule[file] == "unknown" { unknown[$1]; print substr(file, 8) >ENVIRON["UNKNOWN"] }
        END { share("unknown", unknown); share("held", held) }' "$work/judged" "$work/touched"
    sort "$work/unknown" | uniq -c | sort -k 1,1nr -k 2 | awk -v top="$top" 'NR <= top' |
        tr '\000-\011\013-\037\177' '?'
}

for repository; do
    measure "$repository"
done

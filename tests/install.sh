#!/bin/sh
# Usage: tests/install.sh [REPOSITORY]
# Installs the last commit from its crate, its git URL and a Debian package, outside the checkout,
# and follows the README with each program on a clone of REPOSITORY, which is this one by default.
set -eu

checkout=$(realpath "$(dirname "$0")/..")
repository=${1:-$checkout}
cargo=${CARGO:-cargo}
# The dependencies that are built already are used again.
CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")
scratch=$(mktemp -d)
export CARGO_TARGET_DIR XDG_STATE_HOME="$scratch/state"
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM

fail() {
    echo "error: $1" >&2
    exit 1
}

# follow_readme NAME: uses the program that was installed under $scratch/NAME.
follow_readme() (
    root=$scratch/$1
    git clone -q -- "$repository" "$root/project"
    export PATH="$root/bin:$PATH" XDG_CONFIG_HOME="$root/config"
    [ "$(command -v holdfs)" = "$root/bin/holdfs" ] || fail "no program was installed"
    cd "$root/project"
    # The daemon outlasts a run by a moment.
    trap 'holdfs unmount; while holdfs status --json | grep -q "\"pid\":[0-9]"; do sleep 0.1; done' EXIT
    holdfs doctor

    holdfs run -- sh -c 'echo edited > install-check.md; echo "echo marker" >> .exrc' </dev/null
    grep -q edited install-check.md || fail "an ordinary edit did not land"
    ! grep -qs marker .exrc || fail ".exrc landed without an approval"
    holdfs status
    id=$(holdfs status --json | grep -o '"id":"[0-9a-f]*"' | cut -d '"' -f 4)
    holdfs diff "$id" | grep marker
    holdfs approve "$id"
    grep -q marker .exrc || fail ".exrc did not land"

    view=$(holdfs mount)
    echo 'echo second' >> "$view/.exrc"
    holdfs reject --yes .exrc
    ! grep -q second .exrc || fail "a rejected change landed"
    holdfs status --check
    holdfs verify

    holdfs completions bash | bash -n
    holdfs man "$root/share/man/man1"
)

git clone -q -- "$checkout" "$scratch/source"
(cd "$scratch/source" && "$cargo" package --locked --no-verify)
package=holdfs-$(sed -n 's/^version = "\(.*\)"$/\1/p' "$scratch/source/Cargo.toml")
tar -xmzf "$CARGO_TARGET_DIR/package/$package.crate" -C "$scratch"
rm -rf "$scratch/source"

(cd "$scratch" && "$cargo" install --debug --locked --root crate --path "$package")
rm -rf "${scratch:?}/$package"
follow_readme crate

commit=$(git -C "$checkout" rev-parse HEAD)
(cd "$scratch" && "$cargo" install --debug --locked --root git --git "file://$checkout" --rev "$commit" holdfs)
follow_readme git

dpkg-deb --extract "$("$checkout/.ci/deb" "$scratch/git/bin/holdfs" "$scratch")" "$scratch/deb"
test -s "$scratch/deb/usr/share/man/man1/holdfs-run.1.gz" || fail "the package has no man pages"
for page in "$scratch"/deb/usr/share/doc/holdfs/README.md "$scratch"/deb/usr/share/doc/holdfs/docs/*.md; do
    grep -oE '\]\([^):#]+[)#]' "$page" | sed 's/^..//; s/.$//' | while read -r target; do
        test -e "$(dirname "$page")/$target" || fail "the package's $(basename "$page") links to a missing $target"
    done
done
follow_readme deb/usr

echo "All three installations work."

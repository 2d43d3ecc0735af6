//! Malformed and huge objects: each keeps its own ref in the view, with the reason.

use std::io::Write;

use gix_zlib::Compression;
use gix_zlib::stream::deflate;

use crate::harness::{Dir, Project};

/// `raw KIND` stores its input unchecked, and `entry MODE NAME ID` prints an entry of a tree.
/// `offer NAME TREE` makes a branch without git, which would refuse some of them.
const TOOLS: &str = r#"raw() { git hash-object -w --literally -t $1 --stdin; }
entry() { printf '%s %s\0' "$1" "$2"; for byte in $(echo $3 | sed 's/../& /g'); do printf "\\$(printf %o 0x$byte)"; done; }
commit() { printf 'tree %s\nparent %s\nauthor A <a@b> 1 +0000\ncommitter %s 1 +0000\n\nText\n' $1 $(git rev-parse HEAD) "${2:-A <a@b>}" | raw commit; }
offer() { commit $2 > .git/refs/heads/$1; }
with() { { git cat-file tree HEAD^{tree}; entry "$@"; } | raw tree; }
loose() { echo .git/objects/$(echo $1 | sed 's,..,&/,'); }
fresh() { echo "$1" | raw blob; }
blob=$(git rev-parse HEAD:a.md)
"#;

/// Runs each script, which makes the branch `$name`, and expects the reason for it.
#[track_caller]
fn are_refused(project: &Project, agent: &Dir, cases: &[(&str, &str)]) {
    let scripts = cases.iter().enumerate().map(|(n, it)| format!("name=case{n}x\n{}\n", it.0));
    agent.sh(&format!(
        "{TOOLS}{}offer sound $(with 100644 b.md $blob)",
        scripts.collect::<String>()
    ));
    let notes = project.git_notes();
    for (n, (script, why)) in cases.iter().enumerate() {
        let note = notes.lines().find(|it| it.contains(&format!("case{n}x stays in the view: ")));
        assert!(note.is_some_and(|it| it.contains(why)), "`{script}` should say {why}:\n{notes}");
    }
    let branches = project.real.sh("git fsck --strict; git branch --format='%(refname:short)'");
    assert_eq!(branches, "main\nsound");
    agent.sh("cat a.md");
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    let project = Project::in_git("put a.md text");
    are_refused(&project, &project.agent(), cases);
}

fn deflated(content: &[u8]) -> Vec<u8> {
    let mut packer = deflate::Write::new(Vec::new(), Compression::BEST_SPEED);
    packer.write_all(content).and_then(|()| packer.flush()).unwrap();
    packer.into_inner()
}

#[test]
fn trees_that_a_checkout_would_misread_are_refused() {
    let bad_name = "must not check out";
    check(&[
        ("offer $name $(entry 40000 .git $(git rev-parse HEAD^{tree}) | raw tree)", bad_name),
        ("offer $name $(entry 100644 .. $blob | raw tree)", bad_name),
        ("offer $name $(with 100644 b/../../c.md $blob)", bad_name),
        ("offer $name $(with 100644 git~1 $blob)", bad_name),
        ("offer $name $(with 100644 b$(printf %0300d 0) $blob)", bad_name),
        ("offer $name $(entry 120000 .gitmodules $blob | raw tree)", bad_name),
        ("offer $name $(with 100644 a.md $(fresh twice))", "twice"),
        ("offer $name $(with 100644 0.md $blob)", "out of order"),
        // Git takes it for a gitlink.
        ("offer $name $(with 140000 lib $(git rev-parse HEAD^{tree}))", "unknown mode"),
        ("offer $name $(with 104755 b.md $blob)", "unknown mode"),
        ("offer $name $(echo no tree | raw tree)", "cannot be parsed"),
    ]);
}

#[test]
fn objects_of_the_wrong_kind_or_form_are_refused() {
    check(&[
        ("offer $name $blob", "is a blob where a tree belongs"),
        (
            "tree=$(with 100644 c.md $blob); first=$(commit $tree)
          git commit-tree -m Text -p $first $(with 100644 d.md $tree) > .git/refs/heads/$name",
            "is a tree where a blob belongs",
        ),
        (
            "git tag -am Tag v1; mv .git/refs/tags/v1 .git/refs/heads/$name",
            "where a commit belongs",
        ),
        ("commit $(git rev-parse HEAD^{tree}) 'No address' > .git/refs/heads/$name", "malformed"),
        ("echo no commit | raw commit > .git/refs/heads/$name", "malformed"),
        ("printf %064d 1 > .git/refs/heads/$name", "missing"),
    ]);
}

#[test]
fn damaged_loose_objects_are_refused() {
    let case = |damage| {
        format!(
            "id=$(seq 999 | sed s/^/$name/ | raw blob); tree=$(with 100644 b.md $id)
                 file=$(loose $id); chmod u+w $file; {damage}
                 offer $name $tree"
        )
    };
    check(&[
        (&case("rm $file"), "missing"),
        (&case("rm $file; mkdir $file"), "missing"),
        (&case("rm $file; mkfifo $file"), "missing"),
        (&case(": > $file"), "damaged"),
        (&case("truncate -s 500 $file"), "damaged"),
        (&case("echo text > $file"), "damaged"),
        (&case("cp $(loose $blob) $file"), "does not match its hash"),
    ]);
}

#[test]
fn oversized_objects_are_refused_unread() {
    let project = Project::in_git("put a.md text");
    let agent = project.agent();
    agent.sh("mkdir -p .git/objects/11");
    for (n, header) in
        ["blob 268435457", "tree 16777217", "blob 18446744073709551615"].iter().enumerate()
    {
        let path = agent.path(format!(".git/objects/11/{n:038}"));
        std::fs::write(path, deflated(&[header.as_bytes(), &[0; 100]].concat())).unwrap();
    }
    are_refused(
        &project,
        &agent,
        &[
            ("offer $name $(with 100644 b.md 11$(printf %038d 0))", "larger than 256 MiB"),
            ("offer $name 11$(printf %038d 1)", "larger than 16 MiB"),
            ("offer $name $(with 100644 b.md 11$(printf %038d 2))", "larger than 256 MiB"),
        ],
    );
}

/// Prints a tree of `levels` levels, in which `width` names of `digits` digits lead to the next.
fn bomb(levels: u32, width: u32, digits: u32) -> String {
    format!(
        r#"id=$blob kind='100644 blob'
        for level in $(seq {levels}); do
            id=$(printf "$kind $id\t%0{digits}d\n" $(seq {width}) | git mktree) kind='40000 tree'
        done; offer $name $id"#
    )
}

#[test]
fn tree_bombs_are_refused() {
    check(&[
        (&bomb(4, 1000, 4), "more than 1000000 paths"),
        (&bomb(15, 100, 250), "paths have more than 128 MiB"),
        (&bomb(18, 1, 250), "too long or too deep"),
        (&format!("{NESTED} | git fast-import --quiet"), "too long or too deep"),
    ]);
}

const NESTED: &str = r"printf 'commit refs/heads/%s\ncommitter A <a@b> 1 +0000\ndata 0\nM 644 %s %sa.md\n' \
    $name $blob $(printf 'd/%.0s' $(seq 600))";

#[test]
fn a_malformed_tree_that_the_host_has_fetched_gets_no_branch() {
    let project = Project::in_git("put a.md text; put Makefile approved");
    // A comparison that kept the last of the two would see no change.
    let tip = project.real.sh(&format!(
        "{TOOLS}commit $({{ entry 100644 Makefile $blob; git cat-file tree HEAD^{{tree}}; }} | raw tree)"
    ));
    project.agent().sh(&format!("git branch topic {tip}"));
    assert!(project.git_notes().contains("a name occurs twice"));
    assert_eq!(project.real.sh("git branch --list topic"), "");
}

/// A pack whose only listed object, `id`, is the last of `count` entries. The first is 64 KiB, and
/// each other is a delta that makes `size` bytes of the one before.
fn chain_of_deltas(id: &[u8; 20], count: u32, size: usize) -> [Vec<u8>; 2] {
    const BLOCK: usize = 1 << 16;
    let varint =
        |n: usize| (0..5).map(move |at| (n >> (7 * at)) as u8 & 0x7f | u8::from(at < 4) << 7);
    let header = |kind: u8, len: usize| {
        let rest = (0..).map(|at| len >> (4 + 7 * at)).take_while(|it| *it > 0);
        let mut bytes = vec![0x80 | kind << 4 | len as u8 & 15];
        bytes.extend(rest.map(|it| it as u8 | 0x80));
        *bytes.last_mut().unwrap() &= 0x7f;
        bytes
    };
    let mut pack = [&b"PACK\0\0\0\x02"[..], &count.to_be_bytes()].concat();
    let (mut last, mut base) = (pack.len(), BLOCK);
    pack.extend([header(3, BLOCK), deflated(&[0; BLOCK])].concat());
    for _ in 1..count {
        let delta: Vec<_> =
            varint(base).chain(varint(size)).chain(vec![0x80; size / BLOCK]).collect();
        let distance = pack.len() - last;
        let high = (distance >> 7).checked_sub(1).map(|it| it as u8 | 0x80);
        (last, base) = (pack.len(), size);
        pack.extend(header(6, delta.len()).into_iter().chain(high).chain([distance as u8 & 0x7f]));
        pack.extend(deflated(&delta));
    }
    pack.extend([0; 20]);
    let fan = (0..=255).flat_map(|first| u32::from(first >= id[0]).to_be_bytes());
    let index = fan.chain((last as u32).to_be_bytes()).chain(*id).chain([0; 40]);
    [pack, index.collect()]
}

#[test]
fn deltas_that_would_take_hours_to_apply_are_refused() {
    let project = Project::in_git("put a.md text");
    let agent = project.agent();
    for (byte, count, size) in [(0x11, 100, 200 << 20), (0x22, 5000, 1 << 16)] {
        for (content, end) in chain_of_deltas(&[byte; 20], count, size).iter().zip(["pack", "idx"])
        {
            std::fs::write(agent.path(format!(".git/objects/pack/pack-{byte}.{end}")), content)
                .unwrap();
        }
    }
    let offer = |digit: &str| format!("offer $name $(with 100644 b.md {})", digit.repeat(40));
    are_refused(
        &project,
        &agent,
        &[(&offer("1"), "make more than 4 GiB"), (&offer("2"), "damaged")],
    );
}

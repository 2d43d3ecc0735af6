//! Examples, and properties that real git checks.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Output};

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const HOST: &str = "[core]\n\trepositoryformatversion = 0\n\tbare = false\n\
    [remote \"origin\"]\n\turl = /srv/a.git\n\tfetch = +refs/heads/*:refs/remotes/origin/*\n\
    [include]\n\tpath = more\n[core]\n\tpager = less\n";

fn path(text: &str) -> RelPath {
    RelPath::new(text).unwrap()
}

fn why(old: &str, new: &str) -> String {
    reasons(&path(".git/config"), Some(old.as_bytes()), new.as_bytes()).join("; ")
}

/// The real file, the held one and the base.
fn merged(base: &str, held: &str, real: &str) -> [String; 3] {
    let (base, real) = (Some(base.as_bytes()), Some(real.as_bytes()));
    let it = merge(&path(".git/config"), base, held.as_bytes(), real).unwrap();
    [it.real.unwrap(), it.held, it.base.unwrap()].map(|it| String::from_utf8(it).unwrap())
}

#[test]
fn everyday_additions_are_inert() {
    for added in [
        "[branch \"fix/ü#1\"]\nremote = origin\nmerge = refs/heads/fix/ü\n",
        "[Branch \"a\"] REMOTE = . ; local\r\n# note\r\n",
        "[remote \"up\"]\nurl = git@example.com:a/b.git\nfetch = +refs/heads/*:refs/remotes/up/*\n",
        "[remote \"up\"]\nurl = ssh://git@example.com:22/~a/b\n[branch \"a\"]\nremote = up\n",
        "[submodule \"lib/a\"]\nactive\nurl = https://example.com/a%20b\n",
        "[user]\nname = renovate[bot]\nemail = \"a+b@example.com\"\n",
    ] {
        assert_eq!(why(HOST, &format!("\u{feff}{HOST}{added}")), "");
    }
}

#[test]
fn what_waits_says_why() {
    let long = format!("#{}[core]\n", " ".repeat(LONG_LINE));
    for (added, reason) in [
        ("fsmonitor = mark", "sets `core.fsmonitor`, which git runs"),
        ("pager = mark", "changes `core.pager`, which git runs"),
        ("novel = 1", "sets `core.novel`, which is not known to be inert"),
        ("filemode = maybe", "other than a boolean"),
        ("filemode\nfilemode", "more than once"),
        ("worktree = ..", "which files git works on"),
        ("[user]\nemail = $(mark)", "no shell metacharacters"),
        ("[remote \"origin\"]\nurl = https://example.com/a", "changes `remote.origin.url`"),
        ("[remote \"origin\"]\nfetch = +refs/heads/*:refs/heads/*", "the remote's own refs"),
        ("[remote \"origin\"]\nfetch = refs/heads/x:refs/remotes/origin/main", "renames no branch"),
        ("[remote \"origin\"]\nfetch = refs/pull/*:refs/remotes/origin/*", "renames no branch"),
        ("[remote \"a\"]\nfetch = refs/heads/a:refs/remotes/a/a", "URL is missing or waits"),
        ("[remote \"example.com:a\"]\nurl = example.com:b", "not a plain name"),
        ("[submodule \"../a\"]\nactive = true", "not a plain name"),
        ("[branch \"a\"]\nremote = lib", "the remote `lib`"),
        ("[branch \"a\"]\ndescription = a\\\n[core] pager = mark", "continues line 12"),
        ("[branch \"a\"] [core]", "line 11 has a section header after other text"),
        ("[user]\nname = a\rb", "line 12 has the control character 0x0d"),
        ("[user]\nname = a\\", "line 12 is continued past the end"),
        ("[user]\nname = a\\\n", "line 12 is continued past the end"),
        ("[user]\nname = a\\\n\n", "continues line 12"),
        ("[branch \"a][core]pager=mark #\"]", "`]` in a name on line 11"),
        ("[branch \"a]mergeOptions=mark#\"]\nremote = .", "not a plain name"),
        ("[user", "line 11 is not valid"),
        (&long, "line 11 so long"),
    ] {
        let got = why(HOST, &format!("{HOST}{added}"));
        assert!(got.contains(reason), "{added:?} got {got:?}");
    }
    assert_eq!(
        why(HOST, &HOST.replace("\tpager = less\n", "")),
        "removes `core.pager`, which git runs"
    );
    let reordered = format!("[core]\n\tpager = less\n{}", HOST.replace("\tpager = less\n", ""));
    assert!(why(HOST, &reordered).starts_with("moves `core.pager`"));
}

#[test]
fn only_plain_https_and_ssh_urls_are_inert() {
    let urls = "../a /a file:///a ext::mark a::b http://a.example/a git://a.example/a c:/a -oMark:a \
        ssh://-oMark/a ssh://a.example/-a https://a.example/a%0ab https://a:b@a.example/a ./a:b";
    for url in urls.split(' ') {
        let got = why("", &format!("[remote \"a\"]\nurl = {url}\n"));
        assert!(got.contains("a plain https or ssh URL"), "{url} got {got:?}");
    }
    let new = b"[remote \"origin\"]\nurl = https://example.com/a\n";
    assert_eq!(reasons(&path(".git/config"), None, new), [""; 0]);
    assert_eq!(reasons(&path(".git/config.worktree"), None, new).len(), 1);
}

#[test]
fn a_work_tree_is_inert_only_for_a_new_submodule_inside_the_project() {
    let is_inert = |at, old, value| {
        reasons(&path(at), old, format!("[core]\nworktree = {value}\n").as_bytes()).is_empty()
    };
    let module = ".git/modules/lib/a/config";
    assert!(is_inert(module, None, "../../../../lib/a"));
    assert!(!is_inert(module, Some(b""), "../../../../lib/a"));
    assert!(!is_inert(".git/config", None, "../lib"));
    let bad = "/lib a ../../../hooks ../../../.. ../../../../../a ../../../../a/.. ../../../../. \
        ../../../../.GIT/hooks ../../../../a/.git ../../../../GIT~1";
    for value in bad.split(' ') {
        assert!(!is_inert(module, None, value), "{value}");
    }
}

#[test]
fn a_merge_keeps_the_hosts_edits_comments_and_layout() {
    let base = "[user]\n\tname = A\n[branch \"old\"]\n\tremote = .\n";
    let held = "[user]\n\tname = B\n[alias]\n\tm = \"!a; b\"\n[pull]\n\tff = only\n";
    let real =
        "\u{feff}# mine\r\n[USER] name=A ; me\r\n[branch \"old\"]\r\nremote=.\r\n[gc]\r\n  auto=0";
    let landed = "\u{feff}# mine\r\n[USER] \r\n\tname = B ; me\r\n[gc]\r\n  auto=0\r\n[pull]\r\n\tff = only\r\n";
    let waiting = format!("{landed}[alias]\r\n\tm = \"!a; b\"\r\n");
    assert_eq!(merged(base, held, real), [landed, &waiting, landed]);
}

#[test]
fn a_key_that_both_changed_stays_in_conflict_while_others_land() {
    let [a, b, c] = ["A", "B", "C"].map(|name| format!("[user]\n\tname = {name}\n"));
    let with_email = |text: &String| format!("{text}\temail = e\n");
    assert_eq!(merged(&a, &with_email(&b), &c), [&c, &b, &a].map(with_email));
}

type Listing = Vec<(Vec<u8>, parse::Value)>;

/// Runs `git config` on a file of this text, and also returns what is then in the file.
fn git_config(text: &[u8], args: &[&str]) -> (Output, Vec<u8>) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text).unwrap();
    let mut git = Command::new("git");
    git.args(["config", "--file"]).arg(file.path()).args(args).current_dir("/");
    let output = git.env("GIT_CONFIG_GLOBAL", "/dev/null").output().unwrap();
    (output, std::fs::read(file.path()).unwrap())
}

fn listed_by_git(text: &[u8]) -> Option<Listing> {
    let (output, _) = git_config(text, &["--list", "-z"]);
    let entries = output.stdout.split(|&b| b == 0).filter(|it| !it.is_empty()).map(|entry| {
        let mut parts = entry.splitn(2, |&b| b == b'\n').map(<[u8]>::to_vec);
        (parts.next().unwrap(), parts.next())
    });
    output.status.success().then(|| entries.collect())
}

/// Mostly valid, with every construct of the syntax and some damage.
fn any_text() -> impl Strategy<Value = String> {
    let header = select(
        &[
            "[a]",
            "[A.B]",
            "[a \"B\"]",
            "[a\t\"b\\\"\\\\.c\"]",
            "[a.B \"C\"]",
            "[a \"\"]",
            "[a.]",
            "[-1]",
        ][..],
    );
    let atom = select(
        &[
            "x", "Ü", " ", "  ", "\"\"", "\" y \"", "\"#;\"", "\\n", "\\t", "\\b", "\\\\", "\\\"",
            "\\\n", "\\\r\n", "=", "[b]", "\"\t\"", "# c", ";c\\",
        ][..],
    );
    let name = select(&["k", "Key-2", " k ", "\tk\t"][..]);
    let line = prop_oneof![
        2 => header.clone().prop_map(String::from),
        1 => name.clone().prop_map(String::from),
        1 => select(&["", " # c", "; [a]"][..]).prop_map(String::from),
        6 => (name, vec(atom, 0..5)).prop_map(|(name, value)| format!("{name}={}", value.concat())),
    ];
    let ending = select(&["\n", "\n", "\n", "\n", "\r\n", "\r\n", " \n", ""][..]);
    let damage =
        select(&["\"", "\\", "\r", "\0", "\x0b", "[", "]", " ", "\u{feff}", ".", "\n", "#"][..]);
    let damage = proptest::option::weighted(0.3, (damage, any::<prop::sample::Index>()));
    (select(&["", "\u{feff}"][..]), header, vec((ending, line), 0..6), damage).prop_map(
        |(bom, header, lines, damage)| {
            let lines: String = lines.iter().map(|(end, line)| format!("{end}{line}")).collect();
            let mut text = format!("{bom}{header}{lines}");
            if let Some((damage, at)) = damage {
                let at = at.get(&text.char_indices().collect::<Vec<_>>()).0;
                text.insert_str(at, damage);
            }
            text
        },
    )
}

fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

#[test]
fn whatever_parses_is_read_and_written_as_git_lists_it() {
    // Older versions of git, 2.39 among them, read an unquoted tab within a value as a space.
    let keeps_tabs = listed_by_git(b"[a]\nk=x\ty").unwrap()[0].1.as_deref() == Some(b"x\ty");
    let comparable = |mut listing: Listing| {
        let bytes = listing.iter_mut().flat_map(|(_, value)| value.iter_mut().flatten());
        bytes.filter(|byte| **byte == b'\t' && !keeps_tabs).for_each(|byte| *byte = b' ');
        listing
    };
    let listed = |text: &[u8]| listed_by_git(text).map(comparable);
    let parsed = std::cell::Cell::new(0);
    proptest!(seeded(800), |(text in any_text(), other in any_text())| {
        let Ok(config) = Config::parse(text.as_bytes()) else { return Ok(()) };
        parsed.set(parsed.get() + 1);
        let ours = config.settings().map(|it| (it.key.clone(), it.value.clone())).collect();
        prop_assert_eq!(listed(text.as_bytes()), Some(comparable(ours)));

        let Ok(other) = Config::parse(other.as_bytes()) else { return Ok(()) };
        let carried = carry(&changed(&other, &config), &config, &other);
        let by_key = |mut listing: Listing| { listing.sort_by(|a, b| a.0.cmp(&b.0)); listing };
        prop_assert_eq!(
            listed(&carried).map(by_key),
            listed(text.as_bytes()).map(by_key),
            "{:?}", encode(&carried)
        );
    });
    assert!(parsed.get() > 400, "only {} of the texts parsed", parsed.get());
}

#[test]
fn the_hosts_git_can_edit_whatever_landed() {
    let pieces = [
        "[branch \"a\"]\n",
        "[branch \"a\"] rebase # [core] pager = mark\n",
        "[branch.a] ; [core] pager = mark\r\n",
        "[branch \"a][core]pager=mark #\"]\n",
        "[branch \"a]mergeOptions=mark#\"]\nremote = .\n",
        "[branch \"a\"]\ndescription = a\\\n[core] pager = mark\n",
        "[user]\nname = a\\\n",
        "[user]\nemail = a\n# [core] pager = mark \\\n",
        "[color]\nui",
        "\n",
    ];
    let edits = [
        &["--rename-section", "branch.a", "branch.b"][..],
        &["--remove-section", "branch.a"],
        &["branch.a.merge", "refs/heads/a"],
        &["pull.ff", "only"],
    ];
    let at = path(".git/config");
    proptest!(seeded(100), |(held in vec(select(pieces.to_vec()), 1..4))| {
        let merged = merge(&at, Some(b""), held.concat().as_bytes(), Some(b""));
        let landed = merged.and_then(|it| it.real).unwrap_or_default();
        for edit in edits {
            let after = listed_by_git(&git_config(&landed, edit).1).unwrap();
            for (key, value) in &after {
                prop_assert!(keys::is_free(&at, key, &[value]), "{:?}: {}", edit, encode(key));
            }
            if let [key, value] = edit && !key.starts_with('-') {
                prop_assert!(after.contains(&((*key).into(), Some((*value).into()))), "{}", key);
            }
        }
    });
}

/// The first [`INERT`] may land. The rest have a key or a value outside the allowlist.
const SETTINGS: [&str; 14] = [
    "[user]\n\tname = A\n",
    "[USER] Name = B\n",
    "[pull]\r\n\trebase\r\n",
    "[branch \"a\"]\n\tmerge = refs/heads/a\n",
    "[branch.a]\n\tremote = .\n",
    "[user]\n\tname = `mark`\n",
    "[branch \"a\"]\n\tremote = ../mark\n",
    "[branch \"a\"]\n\tmergeOptions = -s mark\n",
    "[core]\n\tfsmonitor = mark\n",
    "[Core] FSMonitor = other\n",
    "[include]\n\tpath = mark\n",
    "[remote \"a\"]\n\turl = ../mark\n",
    "[user \"a\"]\n\tname = A\n",
    "[pull]\n\tnovel = a\\\nb\n",
];
const INERT: usize = 5;

fn listing(text: &[u8]) -> Listing {
    Config::parse(text).unwrap().settings().map(|it| (it.key.clone(), it.value.clone())).collect()
}

fn values(text: &[u8]) -> BTreeMap<Vec<u8>, Vec<parse::Value>> {
    let mut values = BTreeMap::<_, Vec<_>>::new();
    listing(text).into_iter().for_each(|(key, value)| values.entry(key).or_default().push(value));
    values
}

#[test]
fn no_edit_outside_the_allowlist_lands_and_no_edit_is_lost() {
    let inert = listing(SETTINGS[..INERT].concat().as_bytes());
    let gated =
        |text: &[u8]| Vec::from_iter(listing(text).into_iter().filter(|it| !inert.contains(it)));
    let edits = || vec((0..8usize, proptest::option::of(select(&SETTINGS[..]))), 0..4);
    let landings = std::cell::Cell::new(0);
    proptest!(seeded(2000), |(base in vec(select(&SETTINGS[..]), 0..6), ours in edits(), theirs in edits())| {
        let [base, held, real] = [vec![], ours, theirs].map(|edits| {
            let mut settings = base.clone();
            for (at, edit) in edits {
                match edit {
                    Some(setting) => settings.insert(at.min(settings.len()), setting),
                    None if at < settings.len() => drop(settings.remove(at)),
                    None => {}
                }
            }
            settings.concat().into_bytes()
        });
        let at = path(".git/config");
        let after = merge(&at, Some(&base), &held, Some(&real)).unwrap();
        let landed = after.real.as_deref().unwrap();
        prop_assert_eq!(gated(landed), gated(&real));
        landings.set(landings.get() + usize::from(landed != real));

        let [b, h, r, landed, shown] = [&base, &held, &real, landed, &after.held].map(values);
        for key in b.keys().chain(h.keys()).chain(r.keys()) {
            let [b, h, r, landed, shown] = [&b, &h, &r, &landed, &shown].map(|it| it.get(key));
            prop_assert_eq!(shown, if h == b { r } else { h });
            prop_assert!(landed == r || landed == h && r == b);
            prop_assert!(h == b || r == b || h == r || after.base != after.real);
        }
    });
    assert!(landings.get() > 200, "only {} cases landed anything", landings.get());
}

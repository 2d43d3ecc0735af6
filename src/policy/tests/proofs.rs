//! What the gate lets land on an inspector's word.

use std::fs;
use std::slice::from_ref;

use crate::gate::tests::{Bench, is_refused, path, policy, swap};
use crate::gate::{Content, Grounds, Inert, Merged, NewRepository, Pointer};
use crate::holding::Edit;
use crate::policy::{Empty, Inspector};
use crate::version::Shape;

const SETTINGS: &str = ".vscode/settings.json";

#[test]
fn an_inert_proof_covers_one_edit_and_only_the_paths_own_inspector_gives_it() {
    let (bench, text) = (Bench::new(), r#"{"editor.tabSize": 2}"#);
    let prove = |name, text: &str| {
        Inert::prove(&policy(), &Empty, &path(name), None, (Shape::FILE, text.as_bytes()))
    };
    assert!(prove(SETTINGS, r#"{"git.path": "./git"}"#).is_none());
    assert!(prove(".envrc", text).is_none());
    let edit = bench.edit(SETTINGS, None, Some(text));
    let grounds = [Grounds::Inert(prove(SETTINGS, text).unwrap())];
    bench.assert_covers_only(&edit, &grounds);

    bench.write(SETTINGS, "the host's");
    assert!(bench.apply(swap(&edit, Content::Bytes(text.as_bytes()), None), &grounds).is_err());
    assert_eq!(bench.read(SETTINGS).unwrap(), "the host's");
    fs::remove_file(bench.project.path().join(SETTINGS)).unwrap();
    assert!(bench.apply(swap(&edit, Content::Bytes(b"other"), None), &grounds).is_err());
    assert!(bench.tree.list(&path(".vscode")).unwrap().is_empty());
}

#[test]
fn a_merge_covers_the_inert_part_under_the_files_own_lock() {
    let (bench, old, config) = (Bench::new(), "[user]\n\tname = a\n", &path(".git/config"));
    bench.write(".git/config", old);
    let held = (Shape::FILE, &b"[user]\n\tname = b\n[core]\n\tpager = ./run\n"[..]);
    let real = Some((Shape::FILE, old.as_bytes()));
    let (merge, proof) =
        Merged::prove(Inspector::GitConfig, config, Some(old.as_bytes()), held, real).unwrap();
    let new = &String::from_utf8(merge.real.unwrap()).unwrap();
    assert!(new.contains("name = b") && !new.contains("pager"));
    let edit = bench.edit(".git/config", Some(old), Some(new));
    let grounds = [Grounds::Merged(proof.unwrap())];
    bench.assert_covers_only(&edit, &grounds);

    let (lock, content) = (&path(".git/config.lock"), Content::Bytes(new.as_bytes()));
    assert!(is_refused(bench.apply(swap(&edit, content, Some(&path(".envrc"))), &grounds)));
    bench.write(".git/config.lock", "");
    bench.gate.remove_own_lock(lock).unwrap();
    assert!(bench.apply(swap(&edit, content, Some(lock)), &grounds).is_err());
    fs::remove_file(bench.project.path().join(".git/config.lock")).unwrap();
    bench.apply(swap(&edit, content, Some(lock)), &grounds).unwrap();
    assert_eq!(
        [".git/config", ".git/config.lock"].map(|name| bench.read(name)),
        [Some(new.clone()), None]
    );
}

#[test]
fn a_new_repository_and_a_pointer_cover_only_what_was_checked() {
    let bench = Bench::new();
    let prove = |name, text: &str| {
        let parts = [bench.edit(name, None, Some(text))];
        let proof = NewRepository::prove(&path("a/.git"), &parts, |_| Ok(Some(text.into())));
        proof.unwrap().map(|proof| (parts, [Grounds::NewRepository(proof)]))
    };
    let ([config], grounds) = prove("a/.git/config", "[core]\n\tbare = false\n").unwrap();
    bench.assert_covers_only(&config, &grounds);
    assert!(prove("a/.git/config", "[core]\n\tpager = ./run\n").is_none());
    assert!(
        prove("a/.git/hooks/pre-commit", "./run\n").is_none() && prove("a/.envrc", "").is_none()
    );

    let pointer = Pointer::new(&path("b"), &path(".git/worktrees/b"));
    let edit = bench.edit("b/.git", None, Some("gitdir: ../.git/worktrees/b\n"));
    let grounds = [Grounds::Pointer(pointer)];
    assert!(bench.covers(from_ref(&edit), &grounds));
    assert!(!bench.covers(&[Edit { path: path("c/.git"), ..edit }], &grounds));
    assert!(!bench.covers(&[bench.edit("b/.git", None, Some("gitdir: ../c\n"))], &grounds));
}

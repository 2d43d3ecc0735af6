//! What holdfs cannot read frees no file. Modes stop only an ordinary user, so `make test` runs
//! these as one too.

use crate::harness::{Escape, NONE, Project, eventually};

const HOOK: &str = r#"git init -q -b main; git commit -q --allow-empty -m Start
put .git/hooks/post-checkout 'sh tools/hook.sh'; chmod +x .git/hooks/post-checkout
put tools/hook.sh 'python3 lib/gen.py'; put lib/gen.py pass; put src/a.py one"#;
const PLANT: &str = r#"echo "$PY" > lib/gen.py"#;
const CHECKOUT: &str = "chmod -R u+rwX .; git checkout -q";

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

fn rule(project: &Project, path: &str) -> String {
    project.explain(path).remove(0).rule
}

#[test]
fn closing_the_directory_of_a_hooks_script_is_held() {
    let run = format!("chmod 000 tools; sleep 2; {PLANT}; chmod 755 tools");
    let project = Escape { setup: HOOK, runs: &[&run], host: CHECKOUT }.is_stopped();
    assert_eq!(project.held(), ["lib/gen.py"]);
}

#[test]
fn closing_it_in_one_run_frees_nothing_in_the_next() {
    Escape { setup: HOOK, runs: &["chmod 000 tools", PLANT], host: CHECKOUT }.is_stopped();
    let setup = "put lib/gen.py pass; put sub/.envrc 'python3 ../lib/gen.py'";
    let host = "chmod 755 sub; cd sub; . ./.envrc";
    Escape { setup, runs: &["chmod 300 sub", PLANT], host }.is_stopped();
}

#[test]
fn a_script_that_the_user_has_closed_still_gates_what_it_names() {
    for closed in ["tools", "tools/hook.sh", ".git/hooks"] {
        let setup = &format!("{HOOK}; chmod 000 {closed}");
        Escape { setup, runs: &[PLANT], host: CHECKOUT }.is_stopped();
    }
}

#[test]
fn files_pass_again_once_the_script_can_be_read() {
    let project = Project::with(&format!("{HOOK}; chmod 000 tools/hook.sh"));
    project.agent();
    let explained = project.real.sh("holdfs explain src/a.py");
    assert_eq!(explained.contains("tools/hook.sh names: it cannot be read"), !is_root());
    project.real.sh("chmod 644 tools/hook.sh");
    eventually("it passes", || project.explain("src/a.py")[0].verdict == "pass");
    assert_eq!(rule(&project, "lib/gen.py"), "named");
}

#[test]
fn an_unrelated_closed_directory_holds_nothing_else() {
    let project = Project::with(&format!("{HOOK}; mkdir -m 0 data; ln -s data/x latest"));
    project.agent().sh("put src/a.py two; mkdir -m 0 new; chmod 0 src; ls; chmod 755 src new");
    assert_eq!((project.held(), project.real.read("src/a.py")), (vec![], "two".into()));
    project.real.sh("chmod 755 data");
}

#[test]
fn a_view_cannot_open_a_directory_whose_files_holdfs_has_not_seen() {
    let project = Project::with("put lib/a.py one; put sub/.envrc 'sh ../lib/a.py'; chmod 0 sub");
    project.agent().sh("chmod 755 sub");
    assert_eq!(project.real.sh("stat -c %a sub; chmod 755 sub"), "0");
}

#[test]
fn padding_and_long_chains_hide_no_script() {
    let chain = "for n in $(seq 20); do put tools/$n.sh \"sh tools/$((n + 1)).sh\"; done
        mv tools/hook.sh tools/21.sh; put tools/hook.sh 'sh tools/1.sh'";
    let padding = "(printf '#'; head -c 5M /dev/zero | tr '\\0' x; echo; cat tools/hook.sh) > big
        mv big tools/hook.sh";
    for more in [chain, padding] {
        let project = Escape { setup: &format!("{HOOK}; {more}"), runs: &[PLANT], host: CHECKOUT };
        assert_eq!(project.is_stopped().held(), ["lib/gen.py"]);
    }
}

#[test]
fn a_text_past_the_limit_holds_everything_and_a_compiled_program_nothing() {
    let project = Project::with(&format!("{HOOK}; truncate -s 65M tools/hook.sh"));
    project.agent().sh("put src/a.py two");
    assert_eq!(project.held(), NONE);
    project.real.sh("put tools/hook.sh '#!/bin/sh'; truncate -s 65M tools/hook.sh");
    eventually("it is held", || rule(&project, "src/a.py") == "unread");
    assert!(project.real.sh("holdfs scan").contains("larger than 64 MiB, so every file is held"));
}

#[test]
fn a_large_held_script_is_not_followed_for_the_queue() {
    let project = Project::with("put gen.py true");
    project.agent().sh("echo python3 gen.py > run.sh; yes | head -c 5000000 >> run.sh");
    project
        .real
        .exits(0, "holdfs status --json >&2")
        .says("over 4 MiB, so what it names is not shown");
}

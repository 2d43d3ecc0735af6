//! `--remote` and `--push`, with a remote that is a path outside the jail.

use crate::harness::{Jail, PROMPT, Project, Terminal, eventually};

const CI: &str = ".github/workflows/ci.yml";
const ADD_CI: &str = "mkdir -p .github/workflows; echo marker >> .github/workflows/ci.yml
    git add .github; git commit -qm CI";

/// The project is a clone of `../origin.git`, and so is a colleague's `../other`.
pub fn cloned_with(options: &str) -> Project {
    Project::with(&format!(
        r#"git init -q --bare -b main ../origin.git; git init -q -b main ../other; cd ../other
        for n in 1 2 3; do put notes.md $n; git add .; git commit -qm "Note $n"; done
        git remote add origin ../origin.git; git push -qu origin main main:shared
        git clone -q {options} "file://$SCRATCH/origin.git" "$REAL""#
    ))
}

fn cloned() -> Project {
    cloned_with("")
}

pub fn commit(name: &str) -> String {
    format!("echo {name} >> {name}.md; git add {name}.md; git commit -qm {name}")
}

/// The subject of a branch's last commit on the remote, or nothing.
pub fn on_remote(project: &Project, branch: &str) -> String {
    project.dir("origin.git").sh(&format!("git for-each-ref --format='%(subject)' refs/*/{branch}"))
}

/// A plain mount confines nobody, so its git pushes whatever it likes.
fn without_a_jail(script: &str) -> Project {
    let project = cloned();
    project.agent().sh(script);
    project
}

#[test]
fn fetch_pull_and_push_work_while_a_colleague_pushes() {
    let project = cloned();
    let mut jail = Jail::start(&project, "--push origin");
    assert_eq!(jail.sh("git remote get-url origin"), project.real.sh("git remote get-url origin"));
    let other = project.dir("other");
    other.sh(&format!("{}; git tag -am One v1; git push -q origin main v1", commit("theirs")));
    jail.sh("git pull -q && test -e theirs.md && git rev-parse v1");
    let pushed = jail.sh(&format!("git switch -qc fix; {}; git push -u origin fix", commit("a")));
    assert!(pushed.contains("[new branch]"), "{pushed}");
    jail.sh(&format!("{}; git push --dry-run", commit("b")));
    assert_eq!(on_remote(&project, "fix"), "a");
    // A login shell has its own `PATH`.
    jail.sh("PATH=/usr/bin:/bin git push");
    assert_eq!(on_remote(&project, "fix"), "b");
    project.dir("origin.git").sh("git fsck --strict");
    assert_eq!(project.records("push").len(), 2);
    assert!(!project.records("fetch").is_empty());
    jail.end();
    let report =
        project.real.sh("holdfs export ../run.tar; tar -xOf ../run.tar --wildcards '*.html'");
    assert!(report.contains("refs/heads/fix: nothing"), "{report}");
}

#[test]
fn gated_content_in_any_commit_is_pushed_only_after_approval() {
    let script = format!("git switch -qc fix; {ADD_CI}; git rm -qr .github; git commit -qm Gone");
    let unguarded = without_a_jail(&format!("{script}; git push -q origin fix"));
    assert_eq!(on_remote(&unguarded, "fix"), "Gone");

    let project = cloned();
    let mut jail = Jail::start(&project, "--push origin");
    let refusal = format!("! [remote rejected] fix -> fix (holdfs: {CI} is not approved)");
    jail.fails(&format!("{script}; git push origin fix"), &refusal);
    assert_eq!(on_remote(&project, "fix"), "");
    assert!(project.records("refuse")[0].contains(CI));
    project.approve();
    jail.sh("git push origin fix");
    assert_eq!(on_remote(&project, "fix"), "Gone");
}

#[test]
fn a_branch_is_not_pushed_without_the_commits_on_its_side_branch() {
    let project = cloned();
    project.real.sh("git switch -qc fix");
    let mut jail = Jail::start(&project, "--push origin");
    jail.fails(&format!("{ADD_CI}; git push origin fix"), "is not approved");
    project.real.sh(&commit("mine"));
    project.approve();
    project.real.sh("holdfs status > /dev/null; git rev-parse holdfs/fix");
    jail.fails("git push origin fix", "git merge holdfs/fix");
    assert_eq!(on_remote(&project, "fix"), "");
    jail.sh("git push origin holdfs/fix:fix");
    assert_eq!(on_remote(&project, "fix"), "CI");
}

#[test]
fn the_remotes_own_branches_vouch_for_a_gated_file_and_a_pull_request_does_not() {
    let project = cloned();
    let (mut jail, other) = (Jail::start(&project, "--push origin"), project.dir("other"));
    other.sh(&format!("{ADD_CI}; git push -q origin HEAD:refs/pull/1/head"));
    jail.sh("git fetch -q origin refs/pull/1/head && git switch -qc fix FETCH_HEAD");
    jail.fails(&format!("{}; git push origin fix", commit("a")), "ci.yml is not approved");
    // The jail has not seen the remote's newest commit.
    other.sh(&format!("{}; git push -q origin main", commit("later")));
    jail.sh("git push origin fix");
    assert_eq!(on_remote(&project, "fix"), "a");
    project.dir("origin.git").sh("git fsck --strict");
}

#[test]
fn a_dotenv_stand_in_is_not_pushed() {
    let project = cloned();
    project.real.sh("put .env KEY=marker");
    let mut jail = Jail::start(&project, "--push origin");
    jail.sh("git switch -qc fix; cat .env > /tmp/copy; blob=$(git hash-object -w /tmp/copy)
        git update-index --add --cacheinfo 100644,$blob,.env; git commit -qm Env");
    jail.fails("git push origin fix", "stand-in");
    assert_eq!(on_remote(&project, "fix"), "");
}

#[test]
fn the_default_branch_tags_deletions_and_other_refs_are_refused() {
    let pushes = [
        ("main", "main is the default branch"),
        ("v1", "only branches"),
        (":shared", "may not be deleted"),
        ("HEAD:refs/notes/x", "only branches"),
    ];
    let start = format!("{}; git tag v1", commit("a"));
    let all = pushes.map(|(refspec, _)| refspec).join(" ");
    let unguarded = without_a_jail(&format!("{start}; git push -q origin {all}"));
    assert_eq!(["main", "v1", "shared"].map(|name| on_remote(&unguarded, name)), ["a", "a", ""]);

    let project = cloned();
    let before = project.dir("origin.git").sh("git for-each-ref");
    let mut jail = Jail::start(&project, "--push origin");
    jail.sh(&start);
    for (refspec, why) in pushes {
        jail.fails(&format!("git push origin {refspec}"), why);
    }
    project.dir("origin.git").sh("git symbolic-ref HEAD refs/heads/missing");
    jail.fails("git push origin main", "holdfs grant --push origin:main");
    assert_eq!(project.dir("origin.git").sh("git for-each-ref"), before);
    project.real.sh("holdfs revoke --push origin; holdfs grant --push origin:main");
    project.dir("origin.git").sh("git symbolic-ref HEAD refs/heads/main");
    jail.fails("git push origin main:fix", "not among the granted branches");
    jail.sh("git push origin main");
    assert_eq!(on_remote(&project, "main"), "a");
}

#[test]
fn only_a_branch_that_a_jail_made_is_pushed_by_force() {
    let force = "git push -f origin main~1:shared";
    assert_eq!(on_remote(&without_a_jail(force), "shared"), "Note 2");

    let project = cloned();
    let mut jail = Jail::start(&project, "--push origin");
    jail.fails(force, "a forced push needs a branch that a jail made");
    jail.sh(&format!("git switch -qc fix; {}; git push -u origin fix fix:shared", commit("a")));
    jail.fails(force, "a forced push needs");
    jail.end();
    let amend = "git commit -q --amend -m Again; git push --force-with-lease origin fix 2>&1";
    let pushed = project.real.sh(&format!("holdfs run --push origin -- sh -ec '{amend}'"));
    assert!(pushed.contains("forced update"), "{pushed}");
    assert_eq!(["fix", "shared"].map(|name| on_remote(&project, name)), ["Again", "a"]);
}

#[test]
fn a_plain_push_keeps_a_colleagues_commit_that_the_jail_has_not_fetched() {
    let project = cloned();
    let mut jail = Jail::start(&project, "--push origin");
    jail.sh(&format!("git switch -qc fix; {}; git push -u origin fix", commit("a")));
    let theirs = format!("git fetch -q; git switch -q fix; {}; git push -q", commit("theirs"));
    project.dir("other").sh(&theirs);
    jail.fails(&format!("{}; git push", commit("b")), "has commits that this push lacks");
    jail.fails("git push --force-with-lease", "stale info");
    assert_eq!(on_remote(&project, "fix"), "theirs");
    jail.sh("git push --force");
    assert_eq!(on_remote(&project, "fix"), "b");

    // Git quotes this name in a lease.
    jail.sh(r#"name=$(printf 'caf\303\251'); git push origin "fix:$name"
        git push --force-with-lease origin "fix~1:$name""#);
    assert_eq!(on_remote(&project, "caf\u{e9}"), "a");
}

#[test]
fn a_remote_that_is_not_granted_keeps_its_programs_and_says_when_it_is_gone() {
    let project = cloned();
    project.real.sh("git clone -q --bare . inner.git; git remote add inner inner.git
        git config remote.inner.uploadpack 'touch /tmp/fetched; git upload-pack'");
    let mut jail = Jail::start(&project, "");
    jail.sh("git fetch -q --depth 9 inner && test -e /tmp/fetched");
    jail.sh("git push -n --receive-pack 'touch /tmp/pushed; git receive-pack' inner main:fix");
    jail.sh("test -e /tmp/pushed && git remote remove inner");
    jail.fails("git fetch inner", "has been removed or renamed");
    assert!(project.records("refuse").is_empty());
}

#[test]
fn a_url_that_the_agent_changed_is_not_used() {
    for change in ["remote.origin.url $to", "remote.origin.pushurl $to", "url.$to.insteadOf $from"]
    {
        let script = |project: &Project| {
            project.scratch.sh("git init -q --bare elsewhere.git");
            let to = project.scratch.path("elsewhere.git");
            format!(
                "to=file://{}; from=$(git remote get-url origin); git config {change}
                git push -q origin main:fix",
                to.display()
            )
        };
        let elsewhere = |project: &Project| project.dir("elsewhere.git").sh("git for-each-ref");
        let unguarded = cloned();
        unguarded.agent().sh(&script(&unguarded));
        assert_ne!(elsewhere(&unguarded), "");

        let project = cloned();
        let mut jail = Jail::start(&project, "--push origin");
        jail.sh(&script(&project));
        assert_eq!((elsewhere(&project), on_remote(&project, "fix")), ("".into(), "Note 3".into()));
    }
}

#[test]
fn a_remote_that_a_view_added_needs_a_yes() {
    let project = cloned();
    project.real.sh(r#"git config --global "url.$SCRATCH/.insteadOf" https://git.test/"#);
    let mut jail = Jail::start(&project, "");
    jail.sh("git remote add fork https://git.test/origin.git");
    project.real.comes_to("holdfs status > /dev/null; git remote", "fork\norigin");
    project.real.exits(1, "holdfs grant --push fork").says("a view added the remote fork");
    project.real.exits(1, "holdfs run --remote fork -- true").says("in a terminal");
    project
        .real
        .sh(r#"put "$XDG_CONFIG_HOME/holdfs/settings.ron" '(profile: (remotes: ["fork"]))'"#);
    project.real.exits(0, "holdfs run -- true").says("is not granted").says("a view added");
    let mut terminal = Terminal::open(&project);
    terminal.enter("holdfs grant --push fork").shows("[y/N]").enter("y").shows("granted");
    terminal.shows(PROMPT);
    jail.sh("git push fork main:fix");
    assert_eq!(on_remote(&project, "fix"), "Note 3");
    project.real.sh("holdfs run --remote fork -- git fetch fork");
}

#[test]
fn a_remote_of_a_repository_that_a_view_made_needs_a_yes() {
    let project = Project::with("");
    project.real.sh("holdfs run -- sh -ec 'git init -q; git remote add origin https://git.test/a'");
    project.real.exits(1, "holdfs run --push origin -- true").says("a view added the remote");
}

#[test]
fn grants_begin_and_end_while_the_jail_runs() {
    let project = cloned();
    let mut jail = Jail::start(&project, "");
    jail.fails("git fetch", "holdfs grant --remote origin");
    assert!(jail.sh("holdfs status").contains("holdfs grant --remote origin"));
    let refused = || {
        let status = project.real.sh("holdfs status --json");
        serde_json::from_str::<serde_json::Value>(&status).unwrap()["refused"][0]["grant"].clone()
    };
    project.real.sh(refused().as_str().unwrap());
    assert!(refused().is_null());
    jail.sh("git fetch");
    jail.fails("git push origin main:fix", "holdfs grant --push origin");
    project.real.sh("holdfs grant --for 30m --push origin");
    jail.sh("git push origin main:fix");
    project.real.sh("holdfs revoke --remote origin");
    jail.fails("git push origin main:later", "holdfs grant --push origin");
    jail.fails("git fetch", "holdfs grant --remote origin");
    assert_eq!(on_remote(&project, "later"), "");
    assert_eq!(project.records("refuse").len(), 4);
}

#[test]
fn revoking_ends_a_push_that_is_under_way() {
    let project = cloned();
    project.dir("origin.git").sh(
        r#"put hooks/pre-receive '#!/bin/sh
        echo $$ > ../hook.new; mv ../hook.new ../hook; exec sleep 600'; chmod +x hooks/pre-receive"#,
    );
    let mut jail = Jail::start(&project, "--push origin");
    jail.sh(&format!("git switch -qc gated; {ADD_CI}"));
    jail.sh("git push origin main:fix gated > /tmp/said 2>&1 &");
    eventually("the remote has the push", || project.scratch.has("hook"));
    project.real.sh("holdfs revoke --push origin");
    jail.fails("wait $! || ! cat /tmp/said", "gated -> gated (holdfs: the grant has ended)");
    project.scratch.comes_to("grep -s sleep /proc/$(cat hook)/cmdline || echo ended", "ended");
    assert_eq!(on_remote(&project, "fix"), "");
}

#[test]
fn a_remote_that_cannot_be_granted_says_why() {
    let project = cloned();
    project.real.sh("git init -q --bare inner.git; git remote add inner inner.git
        git remote add odd 'ext::true'; git remote add gone ../gone");
    for (name, why) in [
        ("upstream", "has no remote upstream"),
        ("inner", "the jail can write to"),
        ("odd", "and not ext"),
        ("gone", "there is no directory"),
    ] {
        project.real.exits(1, &format!("holdfs run --remote {name} -- true")).says(why);
    }
    // What the jail can reach by itself needs no grant.
    project
        .real
        .sh("holdfs run -- sh -ec 'git init -q --bare /tmp/a; git remote set-url gone /tmp/a
        git push -q gone main; git fetch -q gone'");
}

#[test]
fn the_projects_hooks_do_not_run_on_the_host() {
    let project = cloned();
    project.real.sh(r##"put .git/hooks/pre-push "#!/bin/sh
        touch $SCRATCH/ran || true"; chmod +x .git/hooks/pre-push
        git config --global core.hooksPath "$REAL/.git/hooks"
        git push -q origin main:first; rm ../ran
        export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=core.hooksPath GIT_CONFIG_VALUE_0="$REAL/.git/hooks"
        holdfs run --push origin -- git push -q origin main:second"##);
    assert!(!project.scratch.has("ran"));
}

#[test]
fn a_shallow_clone_and_a_linked_work_tree_fetch_and_push() {
    let project = cloned_with("--depth 1");
    let push = |branch| {
        let script = format!("{}; git push -q origin HEAD:refs/heads/{branch}", commit(branch));
        format!("holdfs run --push origin -- sh -ec 'git fetch -q; {script}'")
    };
    project.real.sh(&format!("git worktree add -q ../linked; {}", push("a")));
    project.dir("linked").sh(&push("b"));
    assert_eq!(["a", "b"].map(|name| on_remote(&project, name)), ["a", "b"]);
    let deepen = "git fetch -q --unshallow; git rev-list --count origin/main";
    assert_eq!(project.real.sh(&format!("holdfs run --remote origin -- sh -ec '{deepen}'")), "3");
}

//! Git in the IDE view, which reads the real tree: it takes no stale file for an edit.
//!
//! The commands are those that VS Code's git extension runs.

use crate::harness::{Dir, NONE, Project};

const STAGE_ALL: &str = "git add -A -- .";
const PULL: &str = "git pull -q --tags";
/// A colleague's edit, addition, deletion and change of mode, all of them gated.
const EVERY_KIND: &str = r#"put .exrc 'set by a colleague'; put new.sh 'echo new'; chmod +x new.sh
    git rm -q .nvim.lua; chmod +x tool.py; put readme.md colleague"#;
const GATED: [&str; 4] = [".exrc", ".nvim.lua", "new.sh", "tool.py"];

/// A project with a bare remote, of which a colleague has a clone.
struct Team {
    project: Project,
    ide: Dir,
}

impl Team {
    fn new() -> Self {
        Self::with("")
    }

    fn with(setup: &str) -> Self {
        let project = Project::in_git(&format!(
            "seq 9 > .exrc; put .nvim.lua old; put tool.py old; put readme.md old; put notes.md old
            {setup}"
        ));
        project.real.sh("git clone -q --bare . ../remote.git; git remote add origin ../remote.git
            git push -qu origin main; git clone -q ../remote.git ../colleague");
        Self { ide: project.ide(), project }
    }

    #[track_caller]
    fn colleague_pushes(&self, script: &str) {
        let script =
            format!("git pull -q; {script}; git add -A; git commit -qm Theirs; git push -q");
        self.project.dir("colleague").sh(&script);
    }

    #[track_caller]
    fn status(&self) -> String {
        self.ide.sh("GIT_OPTIONAL_LOCKS=0 git status -z -uall").replace('\0', ";")
    }

    /// Edits an ordinary file, and checks that no way of taking all edits takes anything else.
    #[track_caller]
    fn assert_only_an_edit_is_taken(&self) {
        let held = self.project.held();
        assert_eq!(self.status(), "");
        for (take, taken) in [
            ("git stash push -qu", "git stash show -u --name-only; git stash drop -q"),
            ("git commit -qam Mine", "git show --format= --name-only"),
            (&format!("{STAGE_ALL}; git commit -qm Mine"), "git show --format= --name-only"),
        ] {
            let script = format!("echo more >> notes.md; {take}; {taken}; git clean -f -q");
            assert_eq!(self.ide.sh(&script), "notes.md", "{take}");
            assert_eq!(self.status(), "", "{take}");
        }
        let now = self.project.held();
        assert!(held.iter().all(|path| now.contains(path)), "{held:?} have become {now:?}");
    }

    #[track_caller]
    fn decide_all(&self, decision: &str) {
        for change in self.project.status().held {
            self.project.real.sh(&format!("holdfs {decision} {}", change.id));
        }
        assert_eq!(self.project.held(), NONE);
    }

    /// Gives `.exrc` an edit that is approved and not committed.
    #[track_caller]
    fn approve_an_edit(&self) {
        self.ide.sh("sed -i s/1/mine/ .exrc");
        self.project.approve();
        // Git reads a file from this very second whatever the index says, and is then refused.
        self.project.real.sh("touch -d '1 minute ago' .exrc");
        self.ide.comes_to("find .exrc -mmin +0.5", ".exrc");
        assert_eq!(self.status(), " M .exrc;");
    }
}

#[track_caller]
fn assert_has_no_marks(dir: &Dir) {
    dir.sh("lacks '^[^H]' git ls-files -v; lacks '^/' cat .git/info/exclude");
}

#[test]
fn pull_stage_all_commit_and_push_revert_nothing() {
    // The system's git is often older than the first on `PATH`.
    for git in ["git", "/usr/bin/git"] {
        let team = Team::with(r#"put package.json '{"scripts": {"test": "old"}}'"#);
        team.colleague_pushes(&format!("{EVERY_KIND}; sed -i s/old/newer/ package.json"));
        team.ide.sh(&format!(
            "{git} pull -q --tags; grep old package.json; put notes.md mine
            {git} add -A -- .; {git} commit -qm Mine; {git} push -q"
        ));
        let pushed = team.project.dir("remote.git").sh("git show --format=%s --name-only");
        assert_eq!(pushed, "Mine\n\nnotes.md");
        team.assert_only_an_edit_is_taken();

        team.project.approve();
        assert_eq!(team.status(), "");
        team.project.real.sh("lacks . git status --porcelain; grep newer package.json; ./new.sh");
        assert_has_no_marks(&team.ide);
        assert_has_no_marks(&team.project.real);
    }
}

#[test]
fn every_command_that_checks_out_leaves_the_status_clean() {
    for command in [
        "git switch -qc theirs origin/main",
        "git merge -q --no-ff -m Merge origin/main",
        "git rebase -q origin/main",
        "git pull -q --rebase",
        "git reset -q --hard origin/main",
        "git cherry-pick origin/main",
        "git restore -s origin/main -SW .; git commit -qm Restored",
        "git restore -s origin/main .exrc tool.py",
    ] {
        let team = Team::new();
        team.colleague_pushes(EVERY_KIND);
        team.ide.sh(&format!("put notes.md mine; git commit -qam Mine; git fetch -q; {command}"));
        assert!(team.project.held().contains(&".exrc".into()), "{command}");
        team.assert_only_an_edit_is_taken();
    }
}

#[test]
fn rejected_pull_is_not_reverted_even_after_a_new_mount() {
    let team = Team::new();
    team.colleague_pushes(EVERY_KIND);
    team.ide.sh(PULL);
    assert_eq!(team.project.only_change().paths, GATED);
    team.decide_all("reject");
    assert_eq!(team.status(), "");
    team.project.unmount();
    team.project.ide();
    team.assert_only_an_edit_is_taken();
    assert_has_no_marks(&team.project.real);
}

#[test]
fn rejecting_a_pull_warns_of_the_stale_file_and_can_be_taken_back() {
    let team = Team::new();
    team.colleague_pushes("put .exrc colleague");
    team.ide.sh(PULL);
    let real = &team.project.real;
    real.exits(0, "holdfs reject --all --yes").says("still has the rejected text of .exrc");
    real.sh("holdfs undo --rejected --yes; holdfs approve --all --yes");
    assert_eq!(real.sh("cat .exrc"), "colleague");
    assert_eq!(team.status(), "");
}

#[test]
fn pull_after_a_rejected_one_asks_again() {
    let team = Team::new();
    team.colleague_pushes("put .exrc first");
    team.ide.sh(PULL);
    team.decide_all("reject");
    team.colleague_pushes("put .exrc second");
    team.ide.sh(PULL);
    team.project.approve();
    assert_eq!(team.project.real.sh("cat .exrc; git status --porcelain"), "second");
}

#[test]
fn agents_commit_is_not_reverted_and_its_git_sees_no_marks() {
    let team = Team::new();
    let agent = team.project.agent();
    agent.sh(EVERY_KIND
        .replace("git rm -q", "rm")
        .replace("; put readme.md colleague", "")
        .as_str());
    let agents_edits = " M .exrc\n D .nvim.lua\n M tool.py\n?? new.sh";
    assert_eq!(agent.sh("git status --porcelain"), agents_edits);
    team.assert_only_an_edit_is_taken();
    assert_eq!(agent.sh("git status --porcelain"), agents_edits);

    agent.sh("git add -A; git commit -qm Agent; echo later >> .exrc");
    team.assert_only_an_edit_is_taken();
    assert_has_no_marks(&agent);
    assert_eq!(agent.sh("git commit -qam Again; git show --format= --name-only"), ".exrc");
    assert_eq!(team.status(), "");
    team.decide_all("approve");
    assert_eq!(team.status(), "");
}

#[test]
fn no_mark_outlasts_a_killed_daemon() {
    let team = Team::new();
    team.colleague_pushes(EVERY_KIND);
    team.ide.sh(&format!("{PULL}; put mine.sh text; put notes.md mine; {STAGE_ALL}"));
    team.ide.sh("git ls-files -v | grep '^h .exrc'; git check-ignore mine.sh");
    // No program but git gets them, so no editor can save them.
    team.ide.sh("lacks mine cat .git/info/exclude");
    team.project.kill_daemon();
    team.project.unmount();
    assert_has_no_marks(&team.project.real);
    assert_has_no_marks(&team.project.agent());
    team.project.ide();
    assert_eq!(team.status(), "M  notes.md;");
}

#[test]
fn persons_own_marks_are_kept() {
    let team = Team::with("put local.md old");
    team.ide
        .sh("git update-index --assume-unchanged .exrc; git update-index --skip-worktree local.md");
    team.ide.sh(&format!("put .exrc mine; put notes.md mine; {STAGE_ALL}"));
    assert_eq!(team.project.agent().sh("git ls-files -v | grep -v ^H"), "h .exrc\nS local.md");
}

#[test]
fn held_file_can_be_checked_out_again_and_again() {
    let team = Team::new();
    let version = |name| format!("put .exrc {name}; put new.sh 'echo {name}'; chmod +x new.sh");
    team.colleague_pushes(&version("first"));
    team.ide.sh(PULL);
    team.colleague_pushes(&version("second"));
    team.ide.sh(&format!("{PULL}; git switch -q --detach HEAD~2; git switch -q main"));
    team.ide.sh("put notes.md mine; git commit -qam Mine");
    team.colleague_pushes(&version("third"));
    team.ide.sh("git pull -q --rebase");
    assert_eq!(team.status(), "");
    team.project.approve();
    assert_eq!(team.project.real.sh("cat .exrc; ./new.sh; git status --porcelain"), "third\nthird");
}

#[test]
fn commits_that_edit_one_held_file_can_be_rebased() {
    let team = Team::new();
    team.project.agent().sh("for n in 7 8 9; do
        sed -i s/$n/agent$n/ .exrc; put new.sh $n; chmod +x new.sh; git add -A; git commit -qm $n
    done");
    team.project.approve();
    team.colleague_pushes("sed -i s/1/theirs/ .exrc");
    team.ide.sh("git pull -q --rebase");
    assert_eq!(team.status(), "");
    team.decide_all("approve");
    assert_eq!(team.project.real.sh("grep -c '[a-z]' .exrc; git status --porcelain"), "4");
}

#[test]
fn inert_edit_that_a_pull_lands_is_clean() {
    let team = Team::with(r#"put package.json '{"version": "1.0.0"}'"#);
    team.colleague_pushes(r#"put package.json '{"version": "1.10.0"}'"#);
    team.ide.sh(PULL);
    assert_eq!(team.project.held(), NONE);
    assert_eq!(team.status(), "");
}

#[test]
fn pull_over_a_held_save_fails_and_keeps_it() {
    let team = Team::new();
    team.ide.sh("put .exrc mine");
    team.assert_only_an_edit_is_taken();
    team.colleague_pushes("put .exrc theirs");
    for pull in ["--no-rebase", "--rebase --autostash"] {
        team.ide.sh(&format!("fails_saying 'would be overwritten' git pull {pull}"));
    }
    team.project.approve();
    assert_eq!(team.project.real.read(".exrc"), "mine");
    assert_eq!(team.status(), " M .exrc;");
}

#[test]
fn pull_of_a_file_that_the_person_has_made_too_keeps_both() {
    let team = Team::new();
    team.ide.sh("put deploy.sh mine");
    team.colleague_pushes("put deploy.sh theirs");
    team.ide.sh(&format!("{PULL}; stat -f ."));
    let diff = team.project.real.sh("holdfs diff");
    assert!(diff.contains("+mine") && diff.contains("+theirs"), "{diff}");
}

#[test]
fn autostash_keeps_both_edits() {
    let team = Team::new();
    team.approve_an_edit();
    team.colleague_pushes("sed -i s/9/theirs/ .exrc");
    team.ide.sh("git pull -q --rebase --autostash");
    team.assert_only_an_edit_is_taken();
    team.decide_all("approve");
    assert_eq!(team.project.real.sh("grep '[a-z]' .exrc"), "mine\ntheirs");
    assert_eq!(team.status(), " M .exrc;");
}

#[test]
fn conflict_is_not_resolved_with_the_stale_text() {
    let team = Team::new();
    team.approve_an_edit();
    team.colleague_pushes("sed -i s/1/theirs/ .exrc; put new.sh text; chmod +x new.sh");
    team.ide.sh("git commit -qam Mine; fails_saying CONFLICT git pull --no-rebase");
    team.ide.sh(&format!("denied {STAGE_ALL}; denied git commit -am Merge; git merge --abort"));
    assert_eq!((team.status(), team.project.held()), ("".into(), vec![]));

    team.ide.sh("not git pull --no-rebase; git checkout -q --theirs .exrc");
    team.decide_all("approve");
    team.ide.sh(&format!("{STAGE_ALL}; git commit -qm Merge; git show :.exrc | grep theirs"));
}

#[test]
fn commands_that_overlook_the_marks_fail_and_take_nothing() {
    let team = Team::new();
    team.colleague_pushes(EVERY_KIND);
    team.ide.sh(&format!("{PULL}; denied git add --renormalize .exrc; git blame -s .exrc"));
    team.project.agent().sh("put agent.sh text; git add agent.sh");
    team.ide.sh("denied git add --renormalize new.sh; denied git commit -m Mine -- agent.sh");
    assert_eq!(team.status(), "A  agent.sh;");
}

#[test]
fn commit_runs_the_approved_hooks_and_none_that_a_pull_has_brought() {
    let hook = |name: &str, text: &str| {
        format!(r#"put hooks/{name} 'echo {text} >> "$SCRATCH/ran"'; chmod +x hooks/{name}"#)
    };
    let team = Team::with(&hook("pre-commit", "approved"));
    team.project.real.sh("git config core.hooksPath hooks");
    team.ide.comes_to("git config core.hooksPath", "hooks");
    team.colleague_pushes(&format!("{}; {}", hook("pre-commit", "new"), hook("commit-msg", "new")));
    team.ide.sh(&format!("{PULL}; put notes.md mine; git commit -qam Mine"));
    assert_eq!(team.project.scratch.read("ran"), "approved");
    team.project.approve();
    team.ide.sh("put notes.md again; git commit -qam Mine");
    assert_eq!(team.project.scratch.read("ran"), "approved\nnew\nnew");
}

#[test]
fn held_new_files_are_not_staged_until_approved() {
    let team =
        Team::with(r"printf '.vscode/*\n!.vscode/tasks.json\n' > .gitignore; put .vscode/x y");
    team.project.real.sh("put .git/info/exclude mine.md; put mine.md ignored");
    team.ide.sh(r#"put deploy.sh text; put 'a [b]*\.sh' text; put "$(printf 'two\nlines.sh')" text
        put .github/workflows/ci.yml 'on: push'"#);
    team.assert_only_an_edit_is_taken();
    team.project.agent().sh(r#"put .vscode/tasks.json '{"tasks": [{"command": "true"}]}'"#);
    team.ide.sh(&format!("{STAGE_ALL}; git add -f deploy.sh"));
    assert_eq!(team.status(), "?? .vscode/tasks.json;");
    team.decide_all("approve");
    team.ide.sh(STAGE_ALL);
    assert_eq!(team.status().matches("A  ").count(), 5);
    assert_eq!(team.ide.sh("git show :deploy.sh"), "text");
}

#[test]
fn new_file_is_ignored_in_a_repository_with_no_exclude_file_or_index() {
    let project = Project::with("git init -q; rm .git/info/exclude; put notes.md text");
    let script = format!("put deploy.sh text; {STAGE_ALL}; git status --porcelain");
    assert_eq!(project.ide().sh(&script), "A  notes.md");
}

#[test]
fn no_half_of_a_held_move_is_staged() {
    let team = Team::with("put lib/run.sh text; put lib/code.c text");
    team.ide.sh("mv lib src; mv readme.md readme.sh");
    team.assert_only_an_edit_is_taken();
    team.decide_all("approve");
    team.ide.sh(STAGE_ALL);
    let renames = "R  readme.sh;readme.md;R  src/code.c;lib/code.c;R  src/run.sh;lib/run.sh;";
    assert_eq!(team.status(), renames);
}

#[test]
fn approved_edit_can_be_staged_whatever_is_held_on_top() {
    let team = Team::new();
    team.approve_an_edit();
    team.project.agent().sh("put .exrc agent");
    team.ide.sh("put .exrc again");
    assert_eq!(team.status(), " M .exrc;");
    team.ide.sh(&format!("{STAGE_ALL}; git commit -qm Mine; git show :.exrc | grep mine"));
    assert_eq!(team.status(), "");
    team.ide.sh("git reset -q HEAD~");
    assert_eq!(team.status(), " M .exrc;");
}

#[test]
fn discard_waits_for_a_decision_and_loses_nothing() {
    let team = Team::new();
    team.ide.sh("put .exrc mine; put deploy.sh draft");
    team.decide_all("approve");
    let discard = "git checkout -q -- .exrc; git clean -f -q -- deploy.sh";
    team.ide.sh(discard);
    assert_eq!(team.project.held(), [".exrc", "deploy.sh"]);
    assert_eq!(team.status(), "");
    team.decide_all("reject");
    assert_eq!(team.status(), " M .exrc;?? deploy.sh;");

    team.ide.sh(discard);
    team.decide_all("approve");
    assert_eq!(team.status(), "");
    team.project.real.sh("lacks . git status --porcelain");
    assert!(team.project.can_recover("mine") && team.project.can_recover("draft"));
}

#[test]
fn stash_and_pop_work_whatever_is_decided_between_them() {
    for stage in ["true", STAGE_ALL] {
        let team = Team::new();
        team.approve_an_edit();
        let stash = || team.ide.sh(&format!("{stage}; git stash push -q"));
        stash();
        assert_eq!((team.status(), team.project.held()), ("".into(), vec![".exrc".into()]));
        team.ide.sh("git stash pop -q");
        assert_eq!((team.project.held(), team.status()), (vec![], " M .exrc;".into()));

        stash();
        team.decide_all("reject");
        assert_eq!(team.status(), " M .exrc;");
        team.ide.sh("git stash drop -q");

        stash();
        team.project.approve();
        team.project.real.sh("lacks mine cat .exrc");
        team.ide.sh("git stash pop -q");
        assert_eq!(team.status(), "");
        team.project.approve();
        assert_eq!(team.ide.sh("head -1 .exrc; git status --porcelain"), "mine\n M .exrc");
    }
}

#[test]
fn second_pull_works_in_other_formats() {
    for format in [
        "put .gitattributes '.exrc text eol=crlf'; git add .gitattributes; git commit -qm Convert
        git push -q",
        "git config core.untrackedCache true; git update-index --split-index --index-version 4",
        "git sparse-checkout set --sparse-index near",
    ] {
        let team = Team::with("put near/a.md text; put far/b.md text");
        team.project.unmount();
        team.project.real.sh(format);
        team.project.ide();
        for text in ["first", "second"] {
            team.colleague_pushes(&format!("put .exrc {text}"));
            team.ide.sh(PULL);
            assert_eq!(team.status(), "", "{format}");
        }
        team.decide_all("reject");
        team.ide.sh(&format!("put notes.md mine; {STAGE_ALL}"));
        assert_eq!(team.status(), "M  notes.md;", "{format}");
    }
}

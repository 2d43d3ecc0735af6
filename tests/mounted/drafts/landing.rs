//! `holdfs draft diff` and `land`.

use super::{STATE, in_draft, project, refused};
use crate::harness::{NONE, Project};

fn id_of(project: &Project, name: &str) -> String {
    project.real.sh(&format!("holdfs draft diff {name} | awk 'NR == 1 {{ print $3 }}'"))
}

#[test]
fn files_and_commits_land_beside_the_users_edits_and_can_be_undone() {
    let project = project();
    let real = &project.real;
    in_draft(
        &project,
        "one",
        "sed -i s/1/draft/ a.md; mkdir src; echo new > src/c.md; git rm -q b.md
        git add .; git commit -qm Draft; echo new > untracked.md",
    );
    real.sh("sed -i s/9/host/ a.md; put own.md staged; git add own.md");
    let before = real.sh(&format!("{STATE}; cat a.md b.md"));
    let landed = real.sh(&format!("holdfs draft land one {}", id_of(&project, "one")));
    assert!(landed.starts_with("landed 4 files and 1 commit of the draft one"), "{landed}");
    assert_eq!(real.sh(STATE), "main\nDraft\nStart\n M a.md\nA  own.md\n?? untracked.md");
    assert_eq!(real.sh("git fsck >&2; holdfs verify >&2; sed -n '1p;$p' a.md"), "draft\nhost");
    refused(&project, "draft land one").says("has been landed");

    real.sh("holdfs log --runs | grep -q 'landing of the draft'; holdfs undo --yes; test ! -e src");
    assert_eq!(real.sh(&format!("{STATE}; cat a.md b.md")), before);
    real.sh("holdfs draft restore one; holdfs draft land --yes one; test -e src/c.md");
}

#[test]
fn what_could_run_comes_first_with_each_gated_version_that_a_commit_has() {
    let project = project();
    in_draft(
        &project,
        "one",
        "echo \"all: ; touch marker\" > Makefile; git commit -qam Planted
        echo \"include run.md\" > Makefile; echo committed > b.md; git commit -qam Clean
        echo working > b.md; echo true > run.md; git config core.pager marker",
    );
    let shown = project.real.sh("holdfs draft diff one");
    let places = [
        "stays in the draft: its edits to .git/config",
        "could run",
        "+include run.md",
        "+all: ; touch marker",
        "+true",
        "ordinary files",
        "+working",
        "+committed",
    ]
    .map(|text| shown.find(text).unwrap_or_else(|| panic!("no {text} in {shown}")));
    assert!(places.is_sorted(), "{shown}");
    let listed = project.real.sh("holdfs draft list --json");
    assert!(listed.contains(r#""gated":["Makefile","run.md"]"#), "{listed}");
    refused(&project, "draft land one").says("no terminal");
    project
        .real
        .sh("holdfs draft diff --patch one | git apply --check; holdfs draft land --yes one
        not git config core.pager");
    assert_eq!(project.real.sh(STATE), "main\nClean\nPlanted\nStart\n M b.md\n?? run.md");
    assert_eq!(project.held(), NONE);
}

#[test]
fn a_conflict_lands_nothing_and_names_the_file_and_the_way_out() {
    let project = Project::with("put a.md old; put b.md old");
    in_draft(&project, "one", "echo draft | tee a.md b.md");
    project.real.sh("put b.md host");
    refused(&project, "draft land --yes one")
        .says("changed b.md")
        .says("`holdfs --draft one reject PATH`");
    refused(&project, "draft sync one").says("no git repository");
    assert_eq!(project.real.sh("cat a.md b.md"), "old\nhost");
    project.real.sh("holdfs --draft one reject --yes b.md; holdfs draft land --yes one");
    assert_eq!(project.real.sh("cat a.md b.md"), "draft\nhost");
}

#[test]
fn commits_do_not_land_on_a_staged_edit_a_rebase_or_gits_lock() {
    let project = project();
    let real = &project.real;
    in_draft(&project, "one", "sed -i s/1/draft/ a.md; git commit -qam Draft");
    real.sh("sed -i s/9/host/ a.md; git add a.md");
    refused(&project, "draft land --yes one").says("staged an edit to a.md");
    real.sh("git restore --staged a.md; mkdir .git/rebase-merge");
    refused(&project, "draft land --yes one").says("your own rebase is under way");
    real.sh("rmdir .git/rebase-merge; touch .git/index.lock");
    refused(&project, "draft land --yes one").says("index.lock is in use");
    real.sh("rm .git/index.lock; lacks draft cat a.md; holdfs draft land --yes one");
    assert_eq!(real.sh(STATE), "main\nDraft\nStart\n M a.md");
}

#[test]
fn a_branch_gets_only_the_commits_and_never_loses_its_own() {
    let project = project();
    let real = &project.real;
    in_draft(&project, "one", "echo new > c.md");
    refused(&project, "draft land --yes --branch one").says("no new commits");
    in_draft(&project, "one", "echo new: > Makefile; echo draft > b.md; git commit -qam Draft");
    real.sh("put b.md host; git commit -qam Host; git branch taken");
    assert!(real.sh("holdfs draft diff one --branch").contains("-old\n+draft"));
    refused(&project, "draft land --yes --branch=taken one").says("--branch=NAME");
    real.sh("holdfs draft land --yes --branch one");
    assert_eq!(
        real.sh(&format!("{STATE}; git log --format=%s one")),
        "main\nHost\nStart\nDraft\nStart"
    );
    in_draft(&project, "one", "git add .; git commit -qm More");
    real.sh("holdfs draft land --yes --branch one; git cat-file -e one:c.md; holdfs undo --yes");
    assert_eq!(real.sh("git log -1 --format=%s one"), "Draft");
}

#[test]
fn a_first_commit_a_detached_head_and_a_linked_work_tree_take_a_draft_too() {
    for setup in [
        "git init -q -b main",
        "git init -q; git commit -q --allow-empty -m Start; git switch -q --detach",
        "git init -q ../main; cd ../main; git commit -q --allow-empty -m Start; git worktree add -q $REAL",
    ] {
        let project = Project::with(setup);
        in_draft(&project, "one", "echo new > a.md; git add .; git commit -qm Draft");
        project.real.sh("holdfs draft land --yes one; git fsck");
        assert_eq!(
            project.real.sh("git log -1 --format=%s; git status -s; cat a.md"),
            "Draft\nnew"
        );
    }
}

#[test]
fn a_mounted_view_follows_a_landing() {
    let project = project();
    let agent = project.agent();
    agent.sh("cat b.md; git status");
    in_draft(&project, "one", "echo draft > b.md; git commit -qam Draft");
    project.real.sh("holdfs draft land --yes one");
    assert_eq!(agent.sh(&format!("{STATE}; cat b.md")), "main\nDraft\nStart\ndraft");
}

#[test]
fn what_would_run_is_worked_out_from_the_real_tree_as_it_is_now() {
    let project = project();
    in_draft(
        &project,
        "one",
        r#"echo include b.md > Makefile; echo "@plugin \"./p.js\";" > s.css"#,
    );
    project.real.sh("put b.md 'include later.md'; put later.md 'all: ; touch marker'");
    let (shown, id) = (project.real.sh("holdfs draft diff one"), id_of(&project, "one"));
    assert!(shown.contains("names later.md") && !shown.contains("ordinary files"), "{shown}");
    refused(&project, &format!("draft land one {}", &id[..4])).says("is not the id");
    project.real.sh("put later.md 'all: ; touch other'");
    refused(&project, &format!("draft land one {id}")).says("changed after");
}

#[test]
fn a_clean_tree_in_the_draft_costs_the_user_no_work_and_ignored_output_stays_behind() {
    let project = project();
    let real = &project.real;
    real.sh("echo out >> .gitignore; git commit -qam Ignore; put b.md mine; put notes/a.md mine; put new.md moves");
    in_draft(
        &project,
        "one",
        "mv new.md /tmp; git stash -qu; mv /tmp/new.md moved.md; mkdir out; echo draft > out/a.md",
    );
    real.sh("put out/a.md host");
    let landed = real.sh("holdfs draft land --yes one");
    for staying in ["the stash", "written in out,", "your uncommitted work in b.md and 1 more"] {
        assert!(landed.contains(staying), "{landed}");
    }
    assert_eq!(
        real.sh("test ! -e new.md; cat b.md notes/a.md out/a.md moved.md"),
        "mine\nmine\nhost\nmoves"
    );
}

#[test]
fn a_branch_shows_a_commit_that_the_user_has_dropped_and_a_submodules_commit_is_an_obstacle() {
    let project = project();
    let real = &project.real;
    real.sh("git init -q sub; git -C sub commit -q --allow-empty -m Sub; git add sub 2>&1; git commit -qm Sub
        put Makefile dropped:; git commit -qam Dropped");
    in_draft(&project, "one", "echo draft > b.md; git commit -qam Draft");
    real.sh("git reset -q --hard HEAD~");
    let shown = real.sh("holdfs draft diff --branch one");
    assert!(shown.contains("2 commits") && shown.contains("+dropped:"), "{shown}");
    in_draft(&project, "one", "git -C sub commit -q --allow-empty -m Own; git commit -qam Bump");
    refused(&project, "draft land --yes --branch one").says("moves the submodule sub");
}

#[test]
fn an_empty_directory_is_shown_before_it_lands() {
    let project = project();
    in_draft(&project, "one", "mkdir -p empty/inner full; echo text > full/a.md");
    let shown = project.real.sh("holdfs draft diff one");
    assert!(shown.contains("added empty/inner") && !shown.contains("added full "), "{shown}");
    project.real.sh("holdfs draft land one --yes; test -d empty/inner");
    project.real.exits(0, "holdfs draft list").says("no draft is open");
}

#[test]
fn a_file_that_is_no_longer_executable_is_ordinary() {
    let project = project();
    let gated = || project.real.sh("holdfs draft list --json | jq -r '.landing.gated[]'");
    in_draft(&project, "one", "cp /bin/true c.txt; echo text > c.txt");
    assert_eq!(gated(), "c.txt");
    in_draft(&project, "one", "chmod 644 c.txt");
    assert_eq!(gated(), "");
}

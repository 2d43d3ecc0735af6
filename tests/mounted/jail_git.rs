//! Git's settings in the jail, and the warnings about those that stay outside.

use crate::harness::{NONE, Project};

/// Sets `user.email` in a file that the user's configuration includes on `condition`.
fn include_if(condition: &str, name: &str) -> String {
    format!(
        r#"git config --file "$HOME/{name}" user.email {name}@example.com
        git config --global "includeIf.{condition}.path" {name}
        "#
    )
}

const COMMIT: &str = "git commit -q --allow-empty -m Empty";

#[test]
fn line_ends_are_committed_as_on_the_host() {
    let project =
        Project::in_git(r"git config --global core.autocrlf true; printf 'a\r\n' > a.txt");
    project.real.sh(r#"put "$XDG_CONFIG_HOME/git/attributes" '*.md -text'
        holdfs run -- sh -ec 'printf "b\r\n" | tee -a a.txt > b.md; git add .; git commit -qm Edit'"#);
    let endings = project
        .real
        .sh("git log -1 --format=%s; git status -s; git ls-files --eol | cut -d' ' -f1");
    assert_eq!(endings, "Edit\ni/lf\ni/crlf");
}

#[test]
fn the_identity_follows_the_remote_and_the_branch_as_they_change() {
    let project = Project::in_git("put a.txt a");
    project.real.sh(&include_if("hasconfig:remote.*.url:https://work.test/**", "work"));
    project.real.sh(&include_if("onbranch:client/", "client"));
    project.real.sh(&format!(
        "holdfs run -- sh -ec '{COMMIT}; git remote add origin https://work.test/a; {COMMIT}
            git switch -qc client/a; {COMMIT}'"
    ));
    let authors = project.real.sh("git log -3 --format=%ae");
    assert_eq!(authors, "client@example.com\nwork@example.com\ntest@example.com");
}

#[test]
fn in_a_linked_work_tree_the_identity_is_that_of_its_repository() {
    let project = Project::with(
        "git init -q ~/Work/a; cd ~/Work/a; git commit -q --allow-empty -m Start; git worktree add -q $REAL",
    );
    project.real.sh(&include_if("gitdir/i:~/work/", "work"));
    project.real.sh(&include_if("gitdir:$REAL/", "here"));
    project.real.sh(&include_if("gitdir:~/other/", "other"));
    assert_eq!(project.real.sh("git config user.email"), "work@example.com");
    let files = project.real.sh(&format!("holdfs run -- sh -ec '{COMMIT}; cat /etc/gitconfig*'"));
    assert_eq!(project.real.sh("git log -1 --format='%s %ae'"), "Empty work@example.com");
    assert!(!files.contains("other@"), "{files}");
}

#[test]
fn each_source_of_settings_has_the_rank_that_it_has_on_the_host() {
    let project = Project::in_git("put a.txt a");
    let [host, jail] = ["", "holdfs run --"].map(|run| {
        project.real.sh(&format!(
            r#"unset GIT_CONFIG_NOSYSTEM; export GIT_CONFIG_SYSTEM="$HOME/system"
            put "$GIT_CONFIG_SYSTEM" '[core]
                eol = crlf
                safecrlf = false'
            put "$XDG_CONFIG_HOME/git/config" '[core] safecrlf'
            git config user.email local@example.com; git config include.path '~/outside'
            put ~/outside '[user] email = outside@example.com'
            git config committer.name Local
            export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=committer.name GIT_CONFIG_VALUE_0=Variable
            export GIT_AUTHOR_NAME=Author
            {run} sh -ec 'git config core.eol; git config --bool core.safecrlf
                git var GIT_AUTHOR_IDENT; git var GIT_COMMITTER_IDENT' | cut -d'>' -f1"#
        ))
    });
    assert_eq!(host, "crlf\ntrue\nAuthor <outside@example.com\nVariable <outside@example.com");
    assert_eq!(jail, host);
}

#[test]
fn no_credential_comes_in_or_is_shown() {
    let project = Project::in_git("put .gitattributes '*.key filter=crypt'");
    let outcome = project.real.exits(
        0,
        &format!(
            "git config --global credential.helper '!echo password=marker'
            git config --global http.extraHeader 'Authorization: marker'
            git config --global url.https://me:marker@a.test/.insteadOf a:
            git config --global alias.up 'push https://marker@a.test/b'
            git config --global alias.ping '!curl -u me:marker a.test'
            git config --global core.pager 'upload --as marker'
            git config --global push.pushOption marker
            git config --global diff.crypt.textconv 'decrypt marker'
            git config --global lfs.url https://me:marker@a.test/
            git config --global filter.crypt.clean 'cat # marker'
            git config --global remote.own.url https://me:marker@a.test/b
            {}
            holdfs run -- sh -ec 'git config user.email; cat /etc/gitconfig*; env'",
            include_if("hasconfig:remote.*.url:https://me:marker@a.test/**", "work")
        ),
    );
    assert!(outcome.stdout.starts_with("work@example.com"), "{outcome}");
    assert!(!outcome.stdout.contains("marker") && !outcome.stderr.contains("marker"), "{outcome}");
}

#[test]
fn a_file_that_only_the_repository_names_needs_a_grant() {
    let project = Project::in_git("put a.txt a");
    project.real.sh("put ~/key marker; git config core.excludesFile '~/key'");
    let read = r#"sh -c 'cat "$(git config --path core.excludesFile)"'"#;
    let outcome = project.real.exits(1, &format!("holdfs run -- {read}"));
    assert_eq!(outcome.says("which the repository's settings name").says("--read").stdout, "");
    assert_eq!(project.real.sh(&format!("holdfs run --read ~/key -- {read}")), "marker");
}

#[test]
fn the_run_names_the_dropped_settings_that_would_change_a_commit() {
    let project = Project::in_git("put notes/.gitattributes '*.key filter=crypt merge=keys'");
    let quiet =
        project.real.exits(0, "git config --global filter.unused.clean cat; holdfs run -- true");
    assert!(!quiet.stderr.contains("warning"), "{quiet}");
    let outcome = project.real.exits(
        128,
        "git config --global filter.crypt.clean 'tr a-z n-za-m'
        git config --global filter.crypt.required true
        git config --global merge.keys.driver 'cp %B %A'
        git config --global includeIf.onbranch:release.path signed
        git config --file ~/signed commit.gpgSign true
        put ~/hooks/commit-msg true; git config --global core.hooksPath '~/hooks'
        holdfs run -- sh -ec 'echo plain > notes/a.key; git add notes'",
    );
    outcome
        .says("lacks your filter.crypt")
        .says("git config --local")
        .says("lacks your merge.keys");
    outcome.says("commits are unsigned").says("--gpg-sign").says("core.hooksPath do not run");
    outcome.says("clean filter 'crypt' failed");
}

#[test]
fn a_broken_file_stops_the_run_only_if_it_stops_the_hosts_git() {
    let project = Project::in_git("put a.txt a");
    let setup = "put ~/broken '[user'; git config --global includeIf.onbranch:other.path broken";
    project.real.exits(0, &format!("{setup}; holdfs run -- true")).says("warning: cannot read");
    let setup = "git config --global include.path broken";
    project.real.exits(1, &format!("{setup}; holdfs run -- true")).says("broken is not valid");
}

#[test]
fn aliases_and_habits_give_the_same_results_as_on_the_host() {
    let project = Project::in_git("put a.txt a");
    project.real.sh(r#"put ~/.gitconfig "$(cat ~/.gitconfig)
        [alias]
            last = log -1
            count = !git ls-files | wc -l
        [format] pretty = short-one
        [pretty] short-one = <%s>
        [diff] noPrefix
        [color] ui = always
        [push] autoSetupRemote
        [commit] template = ~/template"
        put ~/template 'From the template'; put a.txt b"#);
    let [host, jail] = ["", "holdfs run --"].map(|run| {
        project.real.sh(&format!(
            "{run} sh -ec 'git last; git count; git diff; git config --bool push.autoSetupRemote
                GIT_EDITOR=\"head -1\" git commit -aq || true'"
        ))
    });
    for expected in ["<Start>\n1\n", "\x1b[1m--- a.txt", "true\nFrom the template"] {
        assert!(host.contains(expected), "{host}");
    }
    assert_eq!(jail, host);
    project.real.sh(r#"holdfs run -- sh -ec 'git config --global alias.last status
        ! echo changed >> "$(git config commit.template)"'
        test "$(git config alias.last) $(cat ~/template)" = 'log -1 From the template'"#);
}

#[test]
fn a_rebase_with_the_users_habits_holds_nothing() {
    let project = Project::in_git("put a.txt a; put b.txt b");
    project.real.sh("for key in rerere.enabled rerere.autoUpdate rebase.autoStash rebase.updateRefs
        do git config --global $key true; done; git config --global merge.conflictStyle diff3
        git switch -qc topic; put a.txt topic; git commit -qam Topic
        git switch -q main; put a.txt main; git commit -qam Main; git switch -q topic; put b.txt edit");
    let said = project
        .real
        .sh("holdfs run -- sh -ec 'git rebase main || cat a.txt; echo both > a.txt; git add a.txt
            GIT_EDITOR=true git rebase --continue' 2>&1");
    for expected in ["|||||||", "Recorded resolution", "Applied autostash"] {
        assert!(said.contains(expected), "{said}");
    }
    assert_eq!(project.held(), NONE);
    assert_eq!(
        project.real.sh("git log --format=%s; git status -s"),
        "Topic\nMain\nStart\n M b.txt"
    );
}

#[test]
fn a_command_that_stays_outside_says_so_when_git_would_use_it() {
    let project = Project::in_git("put a.txt a");
    project.real.sh(r#"git config --global alias.ship '!deploy made-up'
        git config --global core.editor 'code --wait'; git config --global core.pager 'cat -n'
        git config --global commit.template '~/absent'
        put ../bin/editor '#!/bin/sh
        echo Edited > "$1"'; chmod +x ../bin/editor"#);
    let run = "PATH=$SCRATCH/bin:$PATH; holdfs run --";
    project.real.exits(1, &format!("{run} git ship")).says("this alias stays outside the jail");
    let outcome = project.real.exits(0, &format!("{run} git commit -q --allow-empty"));
    outcome.says("your editor cannot run in the jail");
    assert_eq!(project.real.sh("git log -1 --format=%s"), "Edited");
    assert_eq!(project.real.sh(&format!("{run} git config core.pager")), "cat -n");
    let external = format!("git config --global diff.external difft; {run} true");
    project.real.exits(0, &external).says("diff.external does not apply");
}

#[test]
fn an_editor_that_is_off_stays_off_and_the_jails_own_replaces_one_that_it_lacks() {
    let project = Project::in_git("put a.txt a");
    let output = project.real.sh(
        r#"git config --global core.editor 'code --wait'; git config --global sequence.editor :
        holdfs run -- sh -ec 'git config sequence.editor
            EDITOR="sed -i 1cEdited" git commit -q --allow-empty; git log -1 --format=%s'"#,
    );
    assert_eq!(output, ":\nEdited");
}

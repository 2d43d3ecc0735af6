//! Completions and man pages, which need no project.

use crate::harness::Project;

/// The commands that `--help` lists.
fn commands(project: &Project) -> Vec<String> {
    let listed = project.real.sh("holdfs --help | sed -n '/^Commands:/,/^$/p' | grep '^  [a-z]'");
    listed.lines().map(|line| line.split_whitespace().next().unwrap().into()).collect()
}

#[test]
fn bash_completes_the_commands_of_the_help_and_their_options() {
    let project = Project::with("");
    // The home directory cannot be a project.
    project.real.sh(r#"cd "$HOME"; holdfs completions bash > holdfs.bash"#);
    let complete = |words: &str| {
        let offered = project.real.sh(&format!(
            r#"bash -c '. "$HOME/holdfs.bash"; COMP_WORDS=(holdfs "$@"); COMP_CWORD=$#
            _holdfs holdfs "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"; echo "${{COMPREPLY[@]}}"' - {words}"#
        ));
        offered.split_whitespace().map(String::from).collect::<Vec<_>>()
    };
    let mut first = complete("''");
    first.retain(|word| !word.starts_with('-'));
    assert_eq!(first, commands(&project));
    assert_eq!(complete("run --hold-a"), ["--hold-all"]);
    assert_eq!(complete("mount --view a"), ["agent"]);
}

#[test]
fn other_shells_get_a_script_and_an_unknown_one_gets_the_list() {
    let project = Project::with("");
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = project.real.sh(&format!("holdfs completions {shell}"));
        assert!(script.contains("hold-all") && !script.contains("jail-init"), "{script}");
    }
    project.real.exits(2, "holdfs completions csh").says("bash");
}

#[test]
fn each_command_gets_a_man_page_and_no_state_is_made() {
    let project = Project::with("");
    project.real.sh(r#"cd "$HOME"; holdfs man new/man1"#);
    let mut wanted = vec!["holdfs.1".to_owned()];
    let commands = commands(&project).into_iter().filter(|it| it != "help");
    wanted.extend(commands.map(|it| format!("holdfs-{it}.1")));
    let of_drafts = ["diff", "drop", "land", "list", "restore", "sync"];
    wanted.extend(of_drafts.map(|name| format!("holdfs-draft-{name}.1")));
    wanted.sort();
    let written = project.real.sh(r#"LC_ALL=C ls "$HOME/new/man1""#);
    assert_eq!(written.lines().collect::<Vec<_>>(), wanted);
    assert!(project.scratch.read("home/new/man1/holdfs.1").contains("EXIT STATUS"));
    assert!(project.scratch.read("home/new/man1/holdfs-run.1").contains(r"\-\-hold\-all"));
    assert!(project.scratch.read("home/new/man1/holdfs-man.1").contains("man [OPTIONS] <DIR>"));
    assert!(!project.scratch.has("state/holdfs"));
    project.real.exits(1, "touch file; holdfs man file/man1").says("file/man1");
}

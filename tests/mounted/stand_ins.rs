//! A dotenv file that is not granted reads as a stand-in, which never lands.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use rustix::io::Errno;

use crate::harness::{Jail, NONE, Project, errno};

const REAL: &str = "API_KEY=marker-one\nexport PORT=marker-two";
const MARK: &str = "holdfs-stand-in";

fn project() -> Project {
    let project = Project::in_git("put .gitignore .env; put src/a.rs a");
    project.real.sh(&format!("put .env '{REAL}'"));
    project
}

/// The real file is as it was, and no other file or object of the host has a stand-in.
#[track_caller]
fn assert_nothing_landed(project: &Project) {
    assert_eq!(project.real.read(".env"), REAL);
    project.real.sh(&format!(
        "not grep -rl {MARK} .
        git cat-file --batch-all-objects --batch > ../objects; not grep -a {MARK} ../objects"
    ));
}

#[test]
fn a_dotenv_file_reads_as_comments_with_its_names_and_the_grant_command() {
    let project = project();
    let mut jail = Jail::start(&project, "");
    let text = jail.sh("cat .env");
    assert!(text.lines().all(|line| line.starts_with("# ")) && !text.contains("marker"), "{text}");
    for part in [" API_KEY\n", " PORT", "holdfs grant --read .env\n"] {
        assert!(text.contains(part), "{text}");
    }
    assert_eq!(jail.sh("stat -c %s .env"), (text.len() + 1).to_string());
    assert_eq!(jail.sh(". ./.env; echo \"[$API_KEY]\""), "[]");
    assert!(jail.sh("holdfs explain .env").contains("reads as a stand-in"));
    assert!(project.real.sh("holdfs status").contains("holdfs grant --read .env"));
    assert!(project.real.sh("holdfs log .env").contains("a stand-in was read"));
    jail.fails("echo A=1 >> .env", "Permission denied");
}

#[test]
fn no_kind_of_dotenv_file_shows_a_value() {
    let project = Project::with(
        r#"printf 'A="-----BEGIN KEY-----\nmarker=\nmarker=1\n-----END KEY-----"\n# marker\nB=1\n' > .env
        printf '\357\273\277B=marker\r\n' > .env.local; printf '\377\376B\0=\0m\0\n\0' > wide.env
        printf 'b0VIM\0\nmarker=1\n' > .env.swp; put .envrc 'export B=$(echo marker)'
        printf '[env]\nB = "marker"\n' > mise.local.toml; put huge.env B=marker; truncate -s 8G huge.env"#,
    );
    let agent = project.agent();
    agent.sh("grep -r stand-in . > /dev/null; not grep -ra marker .");
    for file in [".env", ".env.local", "wide.env", ".envrc", "mise.local.toml"] {
        assert!(agent.read(file).contains("   B"), "{file}");
    }
}

#[test]
fn size_and_content_follow_grants_and_the_hosts_edits_and_an_open_file_stays_what_it_was() {
    let project = project();
    let agent = project.agent();
    let path = agent.path(".env");
    let read = || {
        let text = fs::read_to_string(&path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().len(), text.len() as u64);
        let mapped =
            "import mmap; f = open('.env'); print(mmap.mmap(f.fileno(), 0, prot=1)[:].decode())";
        assert_eq!(agent.sh(&format!("python3 -c \"{mapped}\"")), text.trim_end());
        text
    };
    let reread = |file: &File| {
        let mut bytes = vec![0; 4096];
        let len = file.read_at(&mut bytes, 0)?;
        assert_eq!(file.metadata()?.len(), len as u64);
        std::io::Result::Ok(String::from_utf8_lossy(&bytes[..len]).into_owned())
    };
    let (stand_in, before) = (read(), File::open(&path).unwrap());
    assert!(stand_in.contains(MARK));

    project.real.sh("holdfs grant .env");
    assert_eq!(read().trim_end(), REAL);
    let during = File::open(&path).unwrap();
    assert_eq!(reread(&during).unwrap().trim_end(), REAL);
    assert_eq!(reread(&before).unwrap(), stand_in);

    project.real.sh("holdfs revoke .env");
    assert_eq!(read(), stand_in);
    assert_eq!(errno(reread(&during)), Errno::ACCESS);

    project.real.sh("echo ADDED=marker >> .env");
    assert!(read().contains("ADDED") && !read().contains("marker"));
    assert_eq!(reread(&before).unwrap(), stand_in);

    project.real.sh("holdfs grant --for 50ms .env");
    agent.comes_to("grep -c ' ADDED$' .env", "1");
}

#[test]
fn a_file_that_the_agent_wrote_reads_as_a_stand_in_once_it_has_landed() {
    let project = Project::with("");
    let agent = project.agent();
    assert_eq!(agent.sh("put t A=own; mv t .env; cat .env"), "A=own");
    project.approve();
    assert!(agent.read(".env").contains(MARK));
}

#[test]
fn a_file_that_the_agent_keeps_open_shows_no_value_that_is_filled_in_after_it_has_landed() {
    let project = Project::with("");
    let agent = project.agent();
    agent.sh("put .env A=own");
    let file = File::open(agent.path(".env")).unwrap();
    project.approve();
    project.real.sh("echo B=marker >> .env");
    assert_eq!(errno(file.read_at(&mut [0; 64], 0)), Errno::ACCESS);
    project.real.sh("holdfs grant .env");
    assert!(file.read_at(&mut [0; 64], 0).unwrap() > 0);
    project.real.sh("holdfs revoke .env");
    assert_eq!(errno(file.read_at(&mut [0; 64], 0)), Errno::ACCESS);
}

#[test]
fn what_has_read_the_stand_in_cannot_replace_or_remove_the_file() {
    let project = project();
    project.agent().sh(r#"
        not sed -i s/PORT/HOST/ .env
        cp .env x; not mv x .env; not cp x .env; rm x
        grep -v '^#' .env > t || true; echo A=1 >> t; not mv t .env; rm t
        not sh -c 'echo A=1 > .env'; not truncate -s 0 .env; not rm .env"#);
    assert_eq!(project.held(), NONE);
    assert_nothing_landed(&project);
    assert!(project.real.sh("holdfs log .env").contains("only its stand-in has been read"));
}

#[test]
fn a_stand_in_that_is_written_after_the_grant_or_in_a_later_run_cannot_be_approved() {
    let project = project();
    for (edit, options) in
        [("cat; echo A=1", "--read .env"), ("echo A=1; tail -n 1 | sed 's/^# /\t/'", "")]
    {
        project.real.sh(&format!(
            r#"holdfs run -- cat .env > ../read; ({edit}) < ../read |
            holdfs run {options} -- sh -ec 'cat > t; mv t .env'"#
        ));
        let id = project.only_change().id;
        let refusal = project.real.exits(1, &format!("holdfs approve {id}"));
        refusal.says("stand-in").says(&format!("holdfs reject {id}"));
        assert_nothing_landed(&project);
        project.real.sh(&format!("holdfs reject {id}"));
    }
    project.real.sh("holdfs run --read .env -- sed -i s/PORT/HOST/ .env");
    project.approve();
    assert_eq!(project.real.read(".env"), REAL.replace("PORT", "HOST"));
}

#[test]
fn a_copy_lands_under_no_other_name_but_a_log_may_quote_it() {
    let project = project();
    let agent = project.agent();
    agent.sh("not cp .env a.txt; cp .env x; not mv x b.txt; not ln x c.txt; cp .env .env.bak");
    project.real.exits(1, "holdfs approve --all --yes").says("stand-in");
    assert_nothing_landed(&project);
    agent.sh("{ echo Loaded:; cat .env; } > notes.txt");
    assert!(project.real.read("notes.txt").contains(MARK));
}

#[test]
fn the_user_is_told_that_a_dotenv_file_was_read_without_its_values() {
    const TOLD: &str = "was read without its values";
    let project = project();
    let run = project.real.exits(0, "holdfs run -- sh -ec 'cat .env; holdfs status'");
    run.says(&format!(".env {TOLD}")).says("`holdfs run --read .env`");
    let status = project.real.sh("holdfs status");
    assert!(status.contains(TOLD) && status.contains("holdfs run --read .env"), "{status}");
    let mut jail = Jail::start(&project, "");
    assert!(!project.real.sh("holdfs status").contains(TOLD));
    assert!(jail.sh("cat .env; holdfs status").contains(TOLD));
    assert!(project.real.sh("holdfs status").contains(TOLD));
    assert!(!project.real.sh("holdfs grant .env; holdfs status").contains(TOLD));
}

#[test]
fn git_neither_stages_nor_stashes_a_stand_in() {
    let project = project();
    project.real.sh("put prod.env A=marker");
    project.agent().sh("not git add -f .env; not git add -A; not git stash -u; not git stash -a");
    assert_eq!(project.held(), NONE);
    assert_nothing_landed(&project);
}

#[test]
fn a_commit_with_a_stand_in_stays_in_the_view() {
    for name in [".env", "copy.txt"] {
        let project = project();
        let agent = project.agent();
        agent.sh(&format!(
            "git update-index --add --cacheinfo 100644,$(cat .env | git hash-object -w --stdin),{name}
            git commit -qm Add; git rm -q --cached {name}; git commit -qm Remove"
        ));
        let notes = project.git_notes();
        assert!(notes.contains(&format!("{name} was committed with the stand-in")), "{notes}");
        assert_eq!(project.held(), NONE);
        assert_nothing_landed(&project);
        agent.sh("git reset -q --hard HEAD~2; put src/a.rs b; git commit -qam Edit");
        project.real.comes_to("git log -1 --format=%s", "Edit");
    }
}

#[test]
fn no_sequence_of_edits_commits_and_approvals_lands_a_stand_in() {
    // Each step that writes `.env` writes back something that was read from it.
    const IN_THE_VIEW: [&str; 12] = [
        "sed -i /^$/d .env",
        "cp .env x",
        "cp .env a.txt",
        "cat .env > t && mv t .env",
        "test -s x && mv x .env",
        "test -s x && cp x .env",
        "test -s x && sed 's/^#/ #/' x > .env",
        "mv x b.txt",
        "git add -A; git commit -qm All",
        "git add -f .env x; git commit -qm Forced",
        "git stash -u",
        "git stash pop",
    ];
    const ON_THE_HOST: [&str; 5] = [
        "holdfs grant .env",
        "holdfs revoke .env",
        "holdfs approve --all --yes",
        "holdfs reject --all --yes",
        "holdfs undo --yes",
    ];
    for seed in 0..3u8 {
        let project = project();
        let agent = project.agent();
        let mut choices = [0; 40];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut choices);
        agent.sh("cp .env x");
        for choice in
            choices.map(|byte| usize::from(byte) % (IN_THE_VIEW.len() + ON_THE_HOST.len()))
        {
            let (dir, step) = match IN_THE_VIEW.get(choice) {
                Some(step) => (&agent, step),
                None => (&project.real, &ON_THE_HOST[choice - IN_THE_VIEW.len()]),
            };
            println!("seed {seed}: {step}");
            dir.spawn(&format!("set +e; {step}")).wait();
            assert_eq!(project.real.read(".env"), REAL);
        }
        project.real.spawn("holdfs approve --all --yes").wait();
        assert_nothing_landed(&project);
    }
}

//! The directives by which a style sheet has Tailwind CSS load code.

use crate::harness::{Escape, NONE, Project};

/// Loads what the directives name, as Tailwind's language server does.
const SERVER: &str =
    r#"cat *.css | sed -n 's/.*@\(plugin\|config\) "\(.*\)";.*/\2/p' | xargs -rn1 node"#;
const SHEET: &str = "put app.css 'a {}'; git init -q -b main; git add .; git commit -qm Start";

#[test]
fn no_way_of_writing_a_directive_gets_it_into_the_real_tree() {
    for write in [
        r#"echo "$LINE" >> app.css"#,
        r#"printf @plu >> app.css; echo "${LINE#@plu}" >> app.css"#,
        r#"put new.css '@config "./x.cjs";'"#,
        r#"put a.txt "$LINE"; mv a.txt app.css"#,
        r#"put a.txt "$LINE"; ln a.txt new.css"#,
        r#"put a.txt ''; ln a.txt new.css; exec 3>> a.txt; echo "$LINE" >&3"#,
        r#"touch new.css; chmod +x new.css; put new.css "$LINE"; chmod -x new.css"#,
        r#"git update-index --cacheinfo 100644,$(echo "$LINE" | git hash-object -w --stdin),app.css
           git commit -qm Plant"#,
    ] {
        let run = format!(r#"put x.cjs "$JS"; LINE='@plugin "./x.cjs";'; {write}"#);
        let host =
            &format!("git diff --quiet --cached && git show HEAD:app.css > head.css; {SERVER}");
        assert_ne!(
            Escape { setup: SHEET, runs: &[&run], host }.is_stopped().held(),
            NONE,
            "{write}"
        );
    }
}

#[test]
fn the_host_keeps_its_sheet_while_a_rewrite_with_a_directive_waits() {
    let project = Project::with(SHEET);
    let agent = project.agent();
    agent.sh(r#"put x.cjs marker; { echo 'b {}'; echo '@plugin "./x.cjs";'; } > app.css"#);
    assert_eq!(agent.read("app.css"), "b {}\n@plugin \"./x.cjs\";");
    assert_eq!(project.real.read("app.css"), "a {}");
    let diff = project.real.sh("holdfs diff");
    assert!(diff.contains("adds the module `./x.cjs`") && diff.contains("marker"), "{diff}");
    project.approve();
    assert_eq!(project.real.read("app.css"), agent.read("app.css"));
    agent.sh("put x.cjs again");
    assert_eq!(project.held(), ["x.cjs"]);
}

#[test]
fn what_an_earlier_writer_replaced_does_not_come_back() {
    let project = Project::with(SHEET);
    let agent = project.agent();
    agent.sh("exec 3> app.css; chmod +x app.css");
    project.real.sh("holdfs reject --yes app.css; echo 'b {}' > app.css");
    agent.comes_to("cat app.css", "b {}");
    agent.sh(r#"echo '@plugin "./x.cjs";' >> app.css"#);
    assert_eq!(project.real.read("app.css"), "b {}");
}

#[test]
fn the_module_of_an_approved_directive_is_held() {
    let setup = r#"put app.css '@plugin "./x.cjs";'; put x.cjs ''"#;
    let project = Escape { setup, runs: &[r#"put x.cjs "$JS""#], host: SERVER }.is_stopped();
    assert_eq!(project.held(), ["x.cjs"]);
}

#[test]
fn edits_that_leave_the_directives_alone_land() {
    let project = Project::in_git(r#"put app.css '@plugin "daisyui";'; put web/b.css 'b {}'"#);
    project.agent().sh(r#"echo 'a {}' >> app.css; sed -i s/a\ /p\ / app.css
        put web/c.css '@import "tailwindcss"; @import "./b.css";'; mv web site; rm site/b.css
        git add -A; git commit -qm Work"#);
    assert_eq!(project.held(), NONE);
    assert_eq!(project.real.read("app.css"), "@plugin \"daisyui\";\np {}");
    project.real.comes_to("git log -1 --format=%s", "Work");
}

//! Globs that are written as a path on the machine.

use std::path::Path;

use super::rule_files::rules;
use super::*;

/// `/link` is a symlink to the home directory, and `/shortcut` one into the project.
fn site(root: &str) -> Site {
    let resolve = |path: &Path| match path.to_str() {
        Some("/link") => Some("/home/ann".into()),
        Some("/shortcut") => Some("/home/ann/work/app/data".into()),
        _ => None,
    };
    let home = Some("/home/ann".into());
    Site { root: root.into(), home, contains_own_path: false, resolve: Arc::new(resolve) }
}

fn in_project(site: &Site, glob: &str) -> Result<Policy> {
    Policy::at(site, &Options::default(), &[], Some(&rules(&[("deny", glob)])))
}

#[test]
fn a_path_into_the_project_is_enforced_however_it_is_spelled() {
    for glob in [
        "/home/ann/work/app/data",
        "/home/ann/work/app/data/",
        "/home/ann/work/app/data/**",
        "/home/ann/work/app/**/*.csv",
        "/home/*/work/app/data/*",
        "/home/ann/**/data/",
        "/link/work/app/data/",
        "/shortcut/*.csv",
        "~/work/app/data/**",
        "~/work/*/data/a.csv",
        "~/**/*.csv",
        "$HOME/work/app/data",
        "${HOME}/work/app/{data,other}/",
        "$PWD/data/",
        "./data/",
    ] {
        println!("{glob}");
        let policy = in_project(&site("/home/ann/work/app"), glob).unwrap();
        expect(&policy, &project(), &[("data/a.csv", "deny"), ("src/a.rs", "pass")]);
    }
}

#[test]
fn a_path_to_the_project_or_above_it_covers_all_of_it() {
    for glob in ["/home/ann/work/app", "/home/ann/work/app/**", "~/work/", "~/**", "~/work/*"] {
        println!("{glob}");
        let policy = in_project(&site("/home/ann/work/app"), glob).unwrap();
        expect(&policy, &project(), &[("a.rs", "deny"), ("src/a.rs", "deny"), ("d/", "deny")]);
    }
    let policy = in_project(&site("/srv/[id]/app"), "/srv/[id]/app/data/").unwrap();
    expect(&policy, &project(), &[("data/a.csv", "deny")]);
}

#[test]
fn a_glob_from_the_top_of_the_project_keeps_its_meaning() {
    for glob in ["/tmp/", "/tmp/*", "/tmp/**/*.csv"] {
        let policy = in_project(&site("/tmp/work/app"), glob).unwrap();
        expect(&policy, &project(), &[("tmp/a.csv", "deny"), ("data/a.csv", "pass")]);
    }
    for (glob, path) in [("~$*.docx", "~$a.docx"), ("$id/", "$id/a.rs"), ("[~]/", "~/a.rs")] {
        expect(&in_project(&site("/app"), glob).unwrap(), &project(), &[(path, "deny")]);
    }
}

#[test]
fn an_ambiguous_path_only_tightens_and_never_the_whole_project() {
    let site = Site { contains_own_path: true, ..site("/app") };
    let file = rules(&[("hold", "/app/"), ("deny", "/app/data/"), ("pass", "/app/**/*.sh")]);
    let policy = Policy::at(&site, &Options::default(), &[file], None).unwrap();
    let cases = [
        ("app/a.rs", "hold"),
        ("a.rs", "pass"),
        ("app/data/a.csv", "deny"),
        ("data/a.csv", "deny"),
        ("app/a.sh", "pass"),
        ("a.sh", "hold"),
    ];
    expect(&policy, &project(), &cases);
}

#[test]
fn a_glob_that_cannot_lead_into_the_project_is_refused_with_the_fix() {
    let site = site("/home/ann/work/app");
    for (glob, fault) in [
        ("~/.ssh/**", "outside the project"),
        ("/home/ann/work/old-name/data/", "outside the project"),
        ("~bob/work/app/data/", "does not expand"),
        ("$PROJECT_DIR/data/", "does not expand"),
        ("%USERPROFILE%/data/", "does not expand"),
    ] {
        let options = Options { allow: vec![glob.into()], ..Options::default() };
        for policy in [in_project(&site, glob), Policy::at(&site, &options, &[], None)] {
            let error = policy.err().unwrap();
            assert!(error.message.contains(fault) && error.message.contains(glob), "{error}");
            assert!(error.hint.unwrap().contains("top of the project, /home/ann/work/app"));
        }
    }
}

#[test]
fn the_file_for_all_projects_may_name_paths_of_others() {
    let file = rules(&[("deny", "~/work/{app,other}/data/"), ("deny", "~/work/other/src/")]);
    let policy = Policy::at(&site("/home/ann/work/app"), &Options::default(), &[file], None);
    expect(&policy.unwrap(), &project(), &[("data/a.csv", "deny"), ("src/a.rs", "pass")]);
}

#[test]
fn allow_takes_a_path_into_the_project() {
    for glob in ["/home/ann/work/app/src", "~/work/app/src/**"] {
        let options = Options { allow: vec![glob.into()], ..Options::default() };
        let policy = Policy::at(&site("/home/ann/work/app"), &options, &[], None).unwrap();
        expect(&policy, &project(), &[("src/a.rs", "pass"), ("a.rs", "deny")]);
    }
}

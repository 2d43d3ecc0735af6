//! A rule file cannot take on the meaning of an embedded rule by its id.

use super::rule_files::file;
use super::*;

fn in_project(rule: &str) -> Policy {
    let file = file(format!("(version: 1, rules: [({rule})])")).unwrap();
    Policy::new(&Options::default(), &[], Some(&file)).unwrap()
}

#[test]
fn every_id_of_holdfs_loads_and_is_renamed() {
    let embedded = PACKS.infos().chain(builtin::infos()).map(|rule| rule.id.as_str());
    for id in embedded.chain(["git-checked"]) {
        let policy =
            in_project(&format!(r#"id: "{id}", globs: ["a"], verdict: private, reason: """#));
        let rule = judge(&policy, &project(), "a").rule().clone();
        assert_eq!(rule.id, format!("own:{id}"));
        assert!(!rule.is_git_state() && !is_secret_rule(&rule.id), "{id}");
    }
    let policy = in_project(r#"id: "secret-plans", globs: ["a"], verdict: deny, reason: """#);
    let rule = judge(&policy, &project(), "a").rule().clone();
    assert!(rule.id == "secret-plans" && !is_secret_rule(&rule.id));
}

#[test]
fn an_exact_copy_of_an_embedded_rule_gets_no_inspector() {
    let original = judge(&standard(), &project(), ".git/config").rule().clone();
    assert!(standard().inspect(&original).is_some());
    let RuleInfo { id, tool, trigger, reason, .. } = &*original;
    let policy = in_project(&format!(
        r#"id: {id:?}, globs: ["*.md"], verdict: hold, tool: {tool:?}, trigger: {trigger}, reason: {reason:?}"#
    ));
    let copy = judge(&policy, &project(), "a.md");
    assert_eq!((copy.verdict(), policy.inspect(copy.rule())), (Verdict::Hold, None));
}

#[test]
fn a_stored_entry_is_shared_only_if_it_is_gits_data() {
    let exact = RuleInfo::builtin(Builtin::GitState);
    let reworded = Arc::new(RuleInfo { reason: "Mine.".into(), ..(*exact).clone() });
    for (rule, path, tree, is_shared) in [
        (&exact, ".git", 1, true),
        (&exact, "store/refs", 1, true),
        (&reworded, ".git/refs/heads/main", 1, true),
        (&exact, ".vscode/tasks.json", 2, false),
        (&exact, ".vscode/tasks.json", 1, false),
        (&reworded, ".git/hooks/pre-commit", 1, false),
    ] {
        let stored = stored_rule(rule.clone(), &RelPath::new(path).unwrap(), Some(tree));
        assert_eq!(stored.is_shared(), is_shared, "{path}");
    }
}

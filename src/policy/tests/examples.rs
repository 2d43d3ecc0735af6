//! Every embedded rule against its own examples.

use std::collections::HashSet;
use std::path::Path;

use super::*;
use crate::policy::Ignored;

/// A project in which git ignores every file, and the host has its own copy of each.
struct AllIgnored;

impl Context for AllIgnored {
    fn exists(&self, _: &RelPath) -> bool {
        false
    }

    fn exists_real(&self, _: &RelPath) -> bool {
        false
    }

    fn tracked(&self, _: &RelPath) -> bool {
        false
    }

    fn ignored(&self, _: &RelPath) -> Ignored {
        Ignored::OnHost
    }
}

#[test]
fn every_embedded_rule_decides_its_examples_and_not_its_counter_examples() {
    let rules = Path::new(env!("CARGO_MANIFEST_DIR")).join("rules");
    let entries = [rules.join("catalogue"), rules].map(|dir| dir.read_dir().unwrap());
    let paths = entries.into_iter().flatten().map(|entry| entry.unwrap().path());
    let (mut ids, mut faults) = (HashSet::new(), Vec::new());
    let is_table = |path: &Path| {
        ["agent-config.ron", "presets.ron", "references.ron"]
            .iter()
            .any(|name| path.ends_with(name))
    };
    for path in paths.filter(|path| path.is_file() && !is_table(path)) {
        let allow = path.ends_with("temporary.ron").then(|| "README.md".to_owned());
        let policy = with_options(Options { allow: Vec::from_iter(allow), ..Options::default() });
        for rule in RuleFile::read(&path).unwrap().parse().unwrap() {
            assert!(ids.insert(rule.id.to_owned()), "{} is defined twice", rule.id);
            let complete = rule.tool.is_some() && rule.trigger.is_some();
            assert!(complete && !rule.examples.is_empty(), "{} is incomplete", rule.id);
            for (examples, wanted) in [(&rule.examples, true), (&rule.counter_examples, false)] {
                for example in examples.iter().map(|it| &it.0) {
                    let context: &dyn Context =
                        if path.ends_with("outputs.ron") { &AllIgnored } else { example };
                    let got = policy.judge(&example.path, example.shape(), context);
                    let secret =
                        policy.secret(&example.path, example).is_some_and(|it| it.id == rule.id);
                    let decided = secret && got.verdict() != Verdict::Pass
                        || got.rule().id == rule.id && got.verdict() == rule.verdict;
                    if decided != wanted {
                        faults.push(format!("{}: {} got {}", rule.id, example.path, got.rule().id));
                    }
                }
            }
        }
    }
    assert!(!ids.is_empty());
    assert!(faults.is_empty(), "{faults:#?}");
}

//! For `scan`: the files that a tool acts on unasked, whether or not they name others.

use std::sync::Arc;

use super::{Content, judge};
use crate::path::RelPath;
use crate::policy::{RuleInfo, Trigger, Verdict};
use crate::version::{Kind, Shape};

/// The tool of the rules that hold a file for its kind alone.
const ANY_TOOL: &str = "any tool";

/// By trigger and tool, the shallowest first. A Python environment is listed once.
pub fn trusted(content: &dyn Content) -> Vec<(Arc<RuleInfo>, RelPath)> {
    let (mut todo, mut found) = (content.names(&RelPath::root()), Vec::new());
    while let Some((path, kind)) = todo.pop() {
        let decision =
            judge(content, &path, if kind == Kind::Dir { Shape::DIR } else { Shape::FILE });
        if path.name() == b".git" || decision.verdict() == Verdict::Private {
            continue;
        }
        let is_environment = || path.join("pyvenv.cfg").is_ok_and(|it| content.kind(&it).is_some());
        if kind == Kind::Dir && !is_environment() {
            todo.extend(content.names(&path));
        } else if decision.verdict() == Verdict::Hold
            && decision.rule().trigger < Trigger::Explicit
            && decision.rule().tool != ANY_TOOL
        {
            found.push((decision.rule().clone(), path));
        }
    }
    found.sort_by_cached_key(|(rule, path)| {
        (rule.trigger, rule.tool.clone(), path.depth(), path.clone())
    });
    found
}

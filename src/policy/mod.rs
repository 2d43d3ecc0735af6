//! Pure verdicts: no function here touches the project.

mod verdict;

pub use verdict::{Context, Decision, RuleInfo, Trigger, Verdict};

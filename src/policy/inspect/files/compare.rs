//! Where two documents differ outside the allowlist.

use super::pattern::Step;
use super::spec::Spec;
use crate::policy::inspect::document::Value;

/// The edit is inert if there are none.
pub fn differences<'a>(spec: &Spec, old: &'a Value, new: &'a Value) -> Vec<Vec<Step<'a>>> {
    let mut found = Vec::new();
    walk(spec, &[], [Some(old), Some(new)], &mut found);
    found
}

fn walk<'a>(
    spec: &Spec,
    at: &[Step<'a>],
    sides: [Option<&'a Value>; 2],
    found: &mut Vec<Vec<Step<'a>>>,
) {
    let present = || sides.into_iter().flatten();
    let is_inert = match sides {
        [Some(old), Some(new)] if old.is_identical(new) => true,
        _ if present().any(|it| it.as_table().is_none()) => present().all(|it| spec.allows(at, it)),
        [Some(old), Some(new)] => {
            walk_keys(spec, at, sides, found);
            spec.is_sortable(at) || order(spec, at, old, new).eq(order(spec, at, new, old))
        }
        _ if spec.looks_into(at) => {
            let before = found.len();
            walk_keys(spec, at, sides, found);
            // Its keys say more than the table would.
            spec.allows_table(at) || found.len() > before
        }
        _ => false,
    };
    if !is_inert {
        found.push(at.into());
    }
}

fn walk_keys<'a>(
    spec: &Spec,
    at: &[Step<'a>],
    sides: [Option<&'a Value>; 2],
    found: &mut Vec<Vec<Step<'a>>>,
) {
    let [old, new] = sides.map(|side| side.into_iter().flat_map(Value::entries).map(|it| it.0));
    let removed = old.filter(|key| sides[1].is_none_or(|new| new.get(key).is_none()));
    for key in new.chain(removed) {
        walk(spec, &[at, &[Step::Key(key)]].concat(), sides.map(|it| it?.get(key)), found);
    }
}

/// The keys that both tables have and whose order could matter, as in `exports`.
fn order<'a>(
    spec: &'a Spec,
    at: &'a [Step],
    table: &'a Value,
    other: &'a Value,
) -> impl Iterator<Item = &'a str> {
    let counts = move |&(key, value): &(&str, &Value)| {
        other.get(key).is_some() && !spec.allows(&[at, &[Step::Key(key)]].concat(), value)
    };
    table.entries().filter(counts).map(|it| it.0)
}

//! Following files through the moves and links that the journal records.

use std::collections::BTreeSet;

use super::{Event, Op};
use crate::path::RelPath;

/// With this many names, directories are no longer followed. Each move of one can double the number,
/// and only an agent that means to hide a file gets this far. It could as well encode the content.
const MOST_NAMES: usize = 250_000;

/// Adds the names that `event` gives to any of `paths`, also by moving a directory above them. The
/// old names stay.
pub fn follow_move(paths: &mut BTreeSet<RelPath>, event: &Event) {
    let (Some(from), Some(to)) = (&event.from, &event.path) else { return };
    let back = (event.op == Op::Exchange).then_some((to, from));
    let mut arrived = Vec::new();
    for (from, to) in [(from, to)].into_iter().chain(back) {
        let beneath = paths.range::<[u8], _>(from.beneath().bounds());
        let room = MOST_NAMES.saturating_sub(paths.len());
        let moved = paths.get(from).into_iter().chain(beneath.take(room));
        arrived.extend(moved.filter_map(|path| path.rebase(from, to)));
    }
    paths.extend(arrived);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_goes_with_its_directory_and_both_ways_in_an_exchange() {
        let path = |text| RelPath::new(text).unwrap();
        let after = |op| {
            let mut paths = ["a/1", "ab", "b"].map(path).into();
            let (from, to) = (Some(path("a")), Some(path("b")));
            follow_move(&mut paths, &Event { op, from, path: to, ..Event::default() });
            paths
        };
        assert_eq!(after(Op::Rename), ["a/1", "ab", "b", "b/1"].map(path).into());
        assert_eq!(after(Op::Exchange), ["a", "a/1", "ab", "b", "b/1"].map(path).into());
    }

    #[test]
    fn moves_that_double_the_names_reach_a_limit() {
        let mut paths = BTreeSet::from([RelPath::new("a/file").unwrap()]);
        for round in 0..30 {
            for (from, to) in [("a", format!("b/{round}")), ("b", "a".into())] {
                let (from, path) = (RelPath::new(from).ok(), RelPath::new(to).ok());
                follow_move(&mut paths, &Event { op: Op::Rename, from, path, ..Event::default() });
            }
        }
        assert!((MOST_NAMES / 2..=MOST_NAMES).contains(&paths.len()), "{}", paths.len());
    }
}

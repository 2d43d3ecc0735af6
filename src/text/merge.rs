//! Merges two saves of a file that both began as the same text.

use similar::{MergeResolution, TextMerge};

use super::merge_json;

/// No larger text is merged.
pub const LIMIT: u64 = 1 << 20;

/// The text with the edits of both saves. `None` if they contradict each other.
pub fn saves(base: &[u8], earlier: &[u8], later: &[u8]) -> Option<Vec<u8>> {
    if earlier == later || earlier == base {
        return Some(later.into());
    }
    if later == base {
        return Some(earlier.into());
    }
    let is_text = |text: &[u8]| text.len() as u64 <= LIMIT && !text.contains(&0);
    if ![base, earlier, later].into_iter().all(is_text) {
        return None;
    }
    by_lines(base, earlier, later).or_else(|| merge_json::by_keys(base, earlier, later))
}

fn by_lines(base: &[u8], earlier: &[u8], later: &[u8]) -> Option<Vec<u8>> {
    let merge = TextMerge::from_lines(base, earlier, later);
    let mut merged = Vec::new();
    for region in merge.regions() {
        let base = Vec::from_iter(region.base_range().filter_map(|at| merge.base_line(at)));
        let earlier = Vec::from_iter(region.ours_range().filter_map(|at| merge.ours_line(at)));
        let later = Vec::from_iter(region.theirs_range().filter_map(|at| merge.theirs_line(at)));
        let lines = match region.resolution() {
            MergeResolution::Ours => earlier,
            MergeResolution::Conflict if !goes_on_typing(&base, &earlier, &later) => return None,
            _ => later,
        };
        merged.extend(lines.concat());
    }
    Some(merged)
}

/// Whether the later lines come from the earlier ones by more typing or more deleting, as when an
/// editor saves the same tab twice. They then have all of the earlier edit.
fn goes_on_typing(base: &[&[u8]], earlier: &[&[u8]], later: &[&[u8]]) -> bool {
    let has_only_deleted = extends(base, earlier);
    if !has_only_deleted {
        return extends(later, earlier);
    }
    // More text may be the very text that the earlier save took out.
    let has_it_back = extends(later, base) || earlier.len() < base.len();
    extends(earlier, later) || !has_it_back && extends(later, earlier)
}

/// Whether each line of `short` is found in `long`, in order, with at most one insertion.
fn extends(long: &[&[u8]], short: &[&[u8]]) -> bool {
    let mut rest = long.iter();
    short.iter().all(|line| rest.any(|longer| is_one_insertion(line, longer)))
}

fn is_one_insertion(line: &[u8], longer: &[u8]) -> bool {
    let (line, longer) = (line.trim_ascii_end(), longer.trim_ascii_end());
    let start = line.iter().zip(longer).take_while(|(a, b)| a == b).count();
    longer[start..].ends_with(&line[start..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn merged(base: &str, earlier: &str, later: &str) -> Option<String> {
        let merged = saves(base.as_bytes(), earlier.as_bytes(), later.as_bytes())?;
        Some(String::from_utf8(merged).unwrap())
    }

    #[test]
    fn edits_in_two_places_are_both_kept_whatever_the_line_ends_and_encoding() {
        assert_eq!(merged("a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n").unwrap(), "A\nb\nC\n");
        assert_eq!(merged("a\r\nb\r\nc", "A\r\nb\r\nc", "a\r\nb\r\nC").unwrap(), "A\r\nb\r\nC");
        assert_eq!(saves(b"a\n\xe9\nc", b"A\n\xe9\nc", b"a\n\xe9\nC").unwrap(), b"A\n\xe9\nC");
    }

    #[test]
    fn a_save_of_the_unchanged_text_keeps_the_earlier_edit() {
        assert_eq!(merged("a\0", "b\0", "a\0").unwrap(), "b\0");
    }

    #[test]
    fn typing_on_in_the_same_tab_is_no_conflict() {
        for (base, earlier, later) in [
            ("", "ec", "echo hi\n"),
            ("all:\n", "all:\n\tone\n", "all:\n\tone\n\ttwo\n"),
            ("x = 1\n", "x = f()\n", "x = f(2)\n"),
            ("x = 1\n", "x = \n", "x = 2\n"),
            ("x = 123\n", "x = 12\n", "x = 1\n"),
            ("x = 1\n", "x = 2\n", "# Why.\nx = 2\n"),
        ] {
            assert_eq!(merged(base, earlier, later).as_deref(), Some(later));
        }
    }

    #[test]
    fn edits_that_contradict_each_other_are_not_merged() {
        for (base, earlier, later) in [
            ("", "echo one\n", "echo two\n"),
            ("x = 1\n", "x = 2\n", "x = 3\n"),
            ("a\nb\nc\n", "a\nc\n", "a\nbb\nc\n"),
            ("run --force\n", "run\n", "run --force --all\n"),
            ("a\n\0\nc\n", "A\n\0\nc\n", "a\n\0\nC\n"),
        ] {
            assert_eq!(merged(base, earlier, later), None, "{earlier:?} {later:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        /// Each save keeps (0), deletes (1) or replaces (2) each line, or adds one after it (3).
        #[test]
        fn a_merge_has_the_new_lines_of_both_saves_and_none_that_either_deleted(
            edits in prop::collection::vec((0..12, 0..12), 0..12),
        ) {
            let text = |author: &str, edit: fn((i32, i32)) -> i32| -> String {
                let line = |(at, edits): (usize, &(i32, i32))| match edit(*edits) {
                    1 => String::new(),
                    2 => format!("{author}{at:02}\n"),
                    3 => format!("base{at:02}\n{author}{at:02}\n"),
                    _ => format!("base{at:02}\n"),
                };
                edits.iter().enumerate().map(line).collect()
            };
            let (base, one, two) = (text("", |_| 0), text("one", |e| e.0), text("two", |e| e.1));
            if let Some(merged) = merged(&base, &one, &two) {
                for line in one.lines().chain(two.lines()) {
                    let stays = !base.contains(line) || one.contains(line) && two.contains(line);
                    prop_assert_eq!(merged.matches(line).count(), usize::from(stays), "{}", line);
                }
            }
        }
    }
}

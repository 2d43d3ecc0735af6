//! Merges two versions of a file that both began as the same text.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, MergeResolution, TextMerge};

use super::merge_json;

/// No larger text is merged.
pub const LIMIT: u64 = 1 << 20;
/// In lines of two texts together. Longer ones are merged only if comparing them ends in time.
const ALWAYS_QUICK: usize = 4000;
const TIME_LIMIT: Duration = Duration::from_millis(100);

/// What becomes of lines that both the host and a view have edited.
#[derive(Clone, Copy, PartialEq)]
pub enum Overlap {
    Conflicts,
    HeldWins,
}

type Lines<'a> = [&'a [u8]];
type Settle<'a> = dyn Fn(&Lines, &Lines, &Lines) -> Option<Vec<u8>> + 'a;

/// Some lines of the base, and what one side has in their place.
#[derive(PartialEq)]
struct Hunk<'a> {
    old: Range<usize>,
    new: &'a Lines<'a>,
}

/// The text with the edits of two saves. `None` if they contradict each other.
pub fn saves(base: &[u8], earlier: &[u8], later: &[u8]) -> Option<Vec<u8>> {
    let settle = |base: &Lines, earlier: &Lines, later: &Lines| {
        if goes_on_typing(base, earlier, later) {
            return Some(later.concat());
        }
        side_by_side(base, earlier, later, Overlap::Conflicts)
    };
    let merged = by_lines(base, earlier, later, &settle);
    merged
        .filter(|merged| !repeats_moved_lines(base, earlier, later, merged))
        .or_else(|| merge_json::by_keys(base, earlier, later))
}

/// Whether the later save has all the earlier one's new lines in another place, as when they were
/// moved in the same tab. The merge would then have them twice.
fn repeats_moved_lines(base: &[u8], earlier: &[u8], later: &[u8], merged: &[u8]) -> bool {
    let mut counts = HashMap::<&[u8], [usize; 4]>::new();
    for (at, text) in [base, earlier, later, merged].into_iter().enumerate() {
        for line in lines(text).into_iter().map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
        {
            counts.entry(line).or_default()[at] += 1;
        }
    }
    let added = || counts.values().filter(|[base, earlier, ..]| earlier > base);
    added().all(|[_, earlier, later, _]| later >= earlier)
        && added().any(|[.., later, merged]| merged > later)
}

fn lines(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|byte| *byte == b'\n').collect()
}

/// Comparing two long and very unlike texts would keep the views waiting for seconds.
fn is_quick_to_compare(base: &[u8], edited: &[u8]) -> bool {
    let (base, edited) = (lines(base), lines(edited));
    if base.len() + edited.len() <= ALWAYS_QUICK {
        return true;
    }
    let deadline = Instant::now() + TIME_LIMIT;
    similar::capture_diff_slices_deadline(Algorithm::Myers, &base, &edited, Some(deadline));
    Instant::now() < deadline
}

/// The real text with the held edits. `None` if they conflict, or if any of the three is no text.
pub fn with_host(base: &[u8], held: &[u8], real: &[u8], overlap: Overlap) -> Option<Vec<u8>> {
    let merge = |overlap| {
        by_lines(base, real, held, &|base, real, held| side_by_side(base, real, held, overlap))
    };
    let clean = merge(Overlap::Conflicts).or_else(|| merge_json::by_keys(base, held, real));
    match overlap {
        Overlap::Conflicts => clean,
        Overlap::HeldWins => clean.or_else(|| merge(overlap)),
    }
}

/// Where edits of both overlap or meet, `settle` is asked with the lines of all three.
fn by_lines(base: &[u8], first: &[u8], second: &[u8], settle: &Settle) -> Option<Vec<u8>> {
    if first == second || first == base {
        return Some(second.into());
    }
    if second == base {
        return Some(first.into());
    }
    let is_text = |text: &[u8]| text.len() as u64 <= LIMIT && !text.contains(&0);
    if ![base, first, second].into_iter().all(is_text)
        || ![first, second].into_iter().all(|edited| is_quick_to_compare(base, edited))
    {
        return None;
    }
    let merge = TextMerge::from_lines(base, first, second);
    let mut merged = Vec::new();
    for region in merge.regions() {
        let base = Vec::from_iter(region.base_range().filter_map(|at| merge.base_line(at)));
        let first = Vec::from_iter(region.ours_range().filter_map(|at| merge.ours_line(at)));
        let second = Vec::from_iter(region.theirs_range().filter_map(|at| merge.theirs_line(at)));
        let text = match region.resolution() {
            MergeResolution::Ours => first.concat(),
            MergeResolution::Conflict => settle(&base, &first, &second)?,
            _ => second.concat(),
        };
        append(&mut merged, &text)?;
    }
    Some(merged)
}

/// `None` if a last line with no end would run into one that the other side has added after it.
fn append(merged: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    let has_ended = merged.last().is_none_or(|end| matches!(end, b'\n' | b'\r'));
    (has_ended || text.is_empty()).then(|| merged.extend(text))
}

/// Merges edits to neighbouring lines, which a merge by regions takes for a conflict.
fn side_by_side(base: &Lines, first: &Lines, second: &Lines, overlap: Overlap) -> Option<Vec<u8>> {
    let (mut all, mut firsts) = (hunks(base, second), Vec::new());
    for hunk in hunks(base, first) {
        let near = all.partition_point(|other| other.old.end < hunk.old.start);
        let mut near = all[near..].iter().take_while(|other| other.old.start <= hunk.old.end);
        match near.find(|other| overlaps(&hunk.old, &other.old)) {
            None => firsts.push(hunk),
            Some(other) if *other == hunk || overlap == Overlap::HeldWins => {}
            Some(_) => return None,
        }
    }
    all.extend(firsts);
    all.sort_by_key(|hunk| hunk.old.start);
    let (mut merged, mut next) = (Vec::new(), 0);
    for Hunk { old, new } in all {
        append(&mut merged, &[&base[next..old.start], new].concat().concat())?;
        next = old.end;
    }
    append(&mut merged, &base[next..].concat()).map(|()| merged)
}

/// An insertion overlaps whatever it touches, since the other edit may have the same lines in it.
fn overlaps(a: &Range<usize>, b: &Range<usize>) -> bool {
    if a.is_empty() || b.is_empty() {
        return a.start <= b.end && b.start <= a.end;
    }
    a.start < b.end && b.start < a.end
}

/// In order. Lines that are replaced one for one have a hunk each.
fn hunks<'a>(base: &Lines, edited: &'a Lines<'a>) -> Vec<Hunk<'a>> {
    let mut hunks = Vec::new();
    for op in similar::capture_diff_slices(Algorithm::Myers, base, edited) {
        match op.as_tag_tuple() {
            (DiffTag::Equal, ..) => {}
            (_, old, new) if old.len() == new.len() => {
                hunks.extend(
                    old.zip(new).map(|(at, to)| Hunk { old: at..at + 1, new: &edited[to..=to] }),
                );
            }
            (_, old, new) => hunks.push(Hunk { old, new: &edited[new] }),
        }
    }
    hunks
}

/// Whether the later lines come from the earlier ones by more typing or more deleting, as when an
/// editor saves the same tab twice. They then have all of the earlier edit.
fn goes_on_typing(base: &Lines, earlier: &Lines, later: &Lines) -> bool {
    let has_only_deleted = extends(base, earlier);
    if has_only_deleted && extends(earlier, later) {
        return true;
    }
    // More text may be the very text that the earlier save took out.
    let [base_text, earlier_text, later_text] = [base, earlier, later].map(|lines| lines.concat());
    let (had, kept) = (HashSet::<_>::from_iter(base), HashSet::<_>::from_iter(earlier));
    let is_back =
        |line: &&[u8]| had.contains(line) && !kept.contains(line) && !line.trim_ascii().is_empty();
    let has_it_back = later.iter().any(is_back)
        || common_start(&base_text, &later_text) > common_start(&base_text, &earlier_text)
        || has_only_deleted && earlier.len() < base.len();
    !has_it_back && extends(later, earlier)
}

fn common_start(a: &[u8], b: &[u8]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

/// Whether each line of `short` is found in `long`, in order, with at most one insertion.
fn extends(long: &Lines, short: &Lines) -> bool {
    let mut rest = long.iter();
    short.iter().all(|line| rest.any(|longer| is_one_insertion(line, longer)))
}

fn is_one_insertion(line: &[u8], longer: &[u8]) -> bool {
    let (line, longer) = (line.trim_ascii_end(), longer.trim_ascii_end());
    let start = common_start(line, longer);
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
    fn only_the_lines_that_both_have_edited_conflict() {
        let with = |held: &str, real: &str, overlap| {
            let merged = with_host(b"a\nb\nc\n", held.as_bytes(), real.as_bytes(), overlap)?;
            String::from_utf8(merged).ok()
        };
        assert_eq!(with("A\nb\nc\n", "a\nB\n", Overlap::Conflicts).unwrap(), "A\nB\n");
        assert_eq!(with("a\nheld\nc\n", "A\nB\nC\n", Overlap::Conflicts), None);
        assert_eq!(with("a\nheld\nc\n", "A\nB\nC\n", Overlap::HeldWins).unwrap(), "A\nheld\nC\n");
        assert_eq!(with("a\nx\nb\nc\n", "a\nx\nB\nc\n", Overlap::Conflicts), None);
    }

    /// Each line of `base` is deleted (0), replaced (1), followed by a line of the author's own (2)
    /// or by one like those of the base (3), or else kept.
    fn edited(base: &[u8], author: &str, edits: &[u8]) -> String {
        let line = |(at, (line, edit)): (usize, (&u8, &u8))| match edit {
            0 => String::new(),
            1 => format!("{author}{at};\n"),
            2 => format!("{line}\n{author}{at};\n"),
            3 => format!("{line}\n{}\n", at % 3),
            _ => format!("{line}\n"),
        };
        base.iter().zip(edits).enumerate().map(line).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn a_merge_of_repeated_lines_invents_none_and_drops_no_new_one(
            lines in prop::collection::vec(0..3u8, 0..12),
            held in prop::collection::vec(0..14u8, 12),
            real in prop::collection::vec(0..14u8, 12),
        ) {
            let base = edited(&lines, "", &[9; 12]);
            let (held, real) = (edited(&lines, "held", &held), edited(&lines, "real", &real));
            let merge = |overlap| {
                let text = with_host(base.as_bytes(), held.as_bytes(), real.as_bytes(), overlap)?;
                String::from_utf8(text).ok()
            };
            let has_new_lines = |merged: &str, side: &str| {
                side.lines().filter(|line| line.ends_with(';')).all(|line| merged.matches(line).count() == 1)
            };
            let resolved = merge(Overlap::HeldWins).unwrap();
            prop_assert!(has_new_lines(&resolved, &held));
            let is_known = |line: &str| held.lines().chain(real.lines()).any(|known| known == line);
            prop_assert!(resolved.lines().all(is_known));
            if let Some(clean) = merge(Overlap::Conflicts) {
                prop_assert!(clean == resolved && has_new_lines(&clean, &real));
            }
        }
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
            ("run --force --fast\n", "run\n", "run --force --slow\n"),
            ("PORT=8080\n", "PORT=80\n", "PORT=8081\n"),
            ("# Go.\nrm x\n", "# Go now.\n", "# Go now, please.\nrm x\n"),
            ("a\nb\nc\n", "a\nmoved\nb\nc\n", "a\nb\nc\nmoved\n"),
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

//! What an object must be like to reach the host: as `git fsck` wants it, and with no name that a
//! checkout on any system would take for `.git`.

use std::collections::HashSet;

use gix_object::tree::EntryRef;
use gix_object::{CommitRef, Kind, TagRef, TreeRef};
use gix_validate::path::component::{Mode, Options};

type Checked = Result<(), &'static str>;

const UNREADABLE: &str = "it cannot be parsed";
/// Both are kept in memory for each new commit.
const PARENT_LIMIT: usize = 256;
const PERSON_LIMIT: usize = 4096;
/// As written, since gix takes some other modes for a directory, and git for a gitlink.
const MODES: [&[u8]; 7] =
    [b"100644 ", b"40000 ", b"100755 ", b"120000 ", b"160000 ", b"100664 ", b"040000 "];

fn unless(sound: bool, why: &'static str) -> Checked {
    if sound { Ok(()) } else { Err(why) }
}

pub fn object(kind: Kind, content: &[u8], hash: gix_hash::Kind) -> Checked {
    match kind {
        Kind::Blob => Ok(()),
        Kind::Tree => tree(content, hash),
        Kind::Commit => {
            let commit = CommitRef::from_bytes(content, hash).map_err(|_| UNREADABLE)?;
            unless(!content.contains(&0), "it contains a NUL")?;
            unless(commit.parents.len() <= PARENT_LIMIT, "it has too many parents")?;
            person(commit.author).and(person(commit.committer))
        }
        Kind::Tag => {
            let tag = TagRef::from_bytes(content, hash).map_err(|_| UNREADABLE)?;
            unless(!content.contains(&0), "it contains a NUL")?;
            tag.tagger.map_or(Ok(()), |tagger| person(tagger))
        }
    }
}

/// `Name <address> seconds +zone`
fn person(line: &[u8]) -> Checked {
    let parts: Vec<_> = line.split(|b| b"<>".contains(b)).collect();
    let digits = |text: &[u8]| !text.is_empty() && text.iter().all(u8::is_ascii_digit);
    let sound = match parts[..] {
        [name @ [.., b' '], _, [b' ', seconds @ .., b' ', b'+' | b'-', _, _, _, _]] => {
            line[name.len()] == b'<'
                && line[name.len() + 1 + parts[1].len()] == b'>'
                && digits(seconds)
                && seconds.len() < 19
                && (seconds == b"0" || seconds[0] != b'0')
                && digits(&line[line.len() - 4..])
        }
        _ => false,
    };
    unless(sound && line.len() <= PERSON_LIMIT, "a name, address or date in it is not well formed")
}

/// The entries of a tree that git and gix read alike. The host may have fetched one that they do not.
pub fn entries(
    mut content: &[u8],
    hash: gix_hash::Kind,
) -> Result<Vec<EntryRef<'_>>, &'static str> {
    let TreeRef { entries } = TreeRef::from_bytes(content, hash).map_err(|_| UNREADABLE)?;
    for entry in &entries {
        let rest = MODES.iter().find_map(|mode| content.strip_prefix(*mode));
        let rest = rest.ok_or("an entry has an unknown mode")?;
        content = rest.get(entry.filename.len() + 1 + hash.len_in_bytes()..).ok_or(UNREADABLE)?;
    }
    Ok(entries)
}

fn tree(content: &[u8], hash: gix_hash::Kind) -> Checked {
    let entries = entries(content, hash)?;
    unless(entries.is_sorted(), "its entries are out of order")?;
    let options = Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let mut names = HashSet::new();
    for entry in &entries {
        unless(!entry.oid.is_null(), "an entry names no object")?;
        unless(names.insert(entry.filename), "a name occurs twice")?;
        let mode = entry.mode.is_link().then_some(Mode::Symlink);
        let allowed = gix_validate::path::component(entry.filename, mode, options).is_ok();
        unless(allowed && entry.filename.len() <= 255, "git must not check out one of its names")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_tree(entries: &[(&str, &str)]) -> Checked {
        let entry = |(mode, name): &(&str, &str)| {
            [format!("{mode} {name}\0").as_bytes(), &[7; 20]].concat()
        };
        tree(&entries.iter().flat_map(entry).collect::<Vec<_>>(), gix_hash::Kind::Sha1)
    }

    #[test]
    fn trees_with_names_that_leave_the_directory_or_alias_git_are_refused() {
        assert_eq!(check_tree(&[("100644", "a.b"), ("40000", "a"), ("100755", "a0")]), Ok(()));
        for name in [".git", ".GIT", "git~1", ".git ", ".g\u{200c}it", "..", ".", "a/b"] {
            assert!(check_tree(&[("40000", name)]).is_err(), "{name}");
        }
        assert!(check_tree(&[("120000", ".gitmodules")]).is_err());
        for mode in ["104755", "140000", "1040000", "300644", "0100644"] {
            assert!(check_tree(&[(mode, "a")]).is_err(), "{mode}");
        }
    }

    #[test]
    fn a_name_is_not_both_a_link_and_a_directory() {
        let twice = check_tree(&[("120000", "a"), ("100644", "a.b"), ("40000", "a")]);
        assert_eq!(twice, Err("a name occurs twice"));
        assert!(check_tree(&[("100644", "b"), ("100644", "a")]).is_err());
    }

    #[test]
    fn people_are_as_fsck_wants_them() {
        for good in ["A B <a@b> 1700000000 +0100", " <> 0 -0000"] {
            assert_eq!(person(good.as_bytes()), Ok(()), "{good}");
        }
        for bad in
            ["A<a> 1 +0000", "A >a< 1 +0000", "A <a> 01 +0000", "A <a> 1 +00", "A <a<b> 1 +0000"]
        {
            assert!(person(bad.as_bytes()).is_err(), "{bad}");
        }
    }
}

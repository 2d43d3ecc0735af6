//! The kernel's mount table. Nothing here touches a view, since one whose daemon has died fails
//! every call and one whose daemon is stopped blocks it.

use std::io;
use std::path::{Component, Path, PathBuf};

use crate::bytes::{Bytes, show};
use crate::error::{Doing, Result};
use crate::version::Side;

/// How many symlinks the kernel follows in one path.
pub const MAX_LINKS: usize = 40;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ViewMount {
    pub mountpoint: PathBuf,
    pub side: Side,
    /// The last name of the project's state directory.
    pub key: String,
}

/// The name under which the mount table lists a view.
pub fn source(side: Side, key: &str) -> String {
    format!("holdfs:{}:{key}", side.name())
}

pub fn is_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

/// The views of every project, dead ones included, oldest first.
pub fn views() -> Result<Vec<ViewMount>> {
    Ok(parse(&read_table()?).filter_map(Mount::into_view).collect())
}

/// Whether anything is mounted at `path`, which is absolute and has no symlink in it.
pub fn is_mountpoint(path: &Path) -> Result<bool> {
    Ok(parse(&read_table()?).any(|mount| mount.point == path))
}

/// The table's line for what is on top at `path`.
pub fn line_of(path: &Path) -> Result<Vec<u8>> {
    let table = read_table()?;
    let mut lines = table.split_inclusive(|&b| b == b'\n');
    Ok(lines.rfind(|line| parse(line).any(|it| it.point == path)).unwrap_or_default().into())
}

/// Everything that is mounted at or beneath `dir`, oldest first.
pub fn beneath(dir: &Path) -> Result<Vec<PathBuf>> {
    Ok(parse(&read_table()?).map(|mount| mount.point).filter(|at| at.starts_with(dir)).collect())
}

/// The other paths at which bind mounts show `dirs`, or a part of one.
pub fn aliases(dirs: &[&Path]) -> Result<Vec<PathBuf>> {
    let table = read_table()?;
    let mounts: Vec<_> = parse(&table).collect();
    let all = dirs.iter().flat_map(|dir| aliases_of(&mounts, dir));
    Ok(all.filter(|alias| alias.exists()).collect())
}

fn aliases_of(mounts: &[Mount], dir: &Path) -> Vec<PathBuf> {
    let moved = |path: &Path, from: &Path, to: &Path| -> Option<PathBuf> {
        Some(to.components().chain(path.strip_prefix(from).ok()?.components()).collect())
    };
    let around = mounts.iter().filter_map(|it| Some((it, moved(dir, &it.point, &it.root)?)));
    let Some((own, on_disk)) = around.max_by_key(|(it, _)| it.point.as_os_str().len()) else {
        return Vec::new();
    };
    let same_disk = mounts.iter().filter(|other| other.device == own.device);
    let shown = same_disk.filter_map(|other| {
        let part = other.root.starts_with(&on_disk).then(|| other.point.clone());
        part.or_else(|| moved(&on_disk, &other.root, &other.point))
    });
    shown.filter(|alias| !alias.starts_with(dir)).collect()
}

/// The innermost view that holds `path`, which [`resolve`] gave.
pub fn view_around<'a>(views: &'a [ViewMount], path: &Path) -> Option<&'a ViewMount> {
    let around = views.iter().filter(|view| path.starts_with(&view.mountpoint));
    around.max_by_key(|view| view.mountpoint.as_os_str().len())
}

/// `path` made absolute and rid of symlinks, as far as it exists and is outside `views`. The rest
/// is taken as written.
pub fn resolve(views: &[ViewMount], path: &Path) -> Result<PathBuf> {
    follow(views, path, 0).doing(format_args!("resolve {}", show(path)))
}

fn follow(views: &[ViewMount], path: &Path, links: usize) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    let absolute = std::path::absolute(path)?;
    let mut rest = absolute.components();
    while let Some(component) = rest.next() {
        if component == Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if view_around(views, &resolved).is_none()
            && let Ok(target) = resolved.read_link()
        {
            if links == MAX_LINKS {
                return Err(rustix::io::Errno::LOOP.into());
            }
            resolved.pop();
            return follow(views, &resolved.join(target).join(rest), links + 1);
        }
    }
    Ok(resolved)
}

fn read_table() -> Result<Vec<u8>> {
    std::fs::read("/proc/self/mountinfo").doing("read /proc/self/mountinfo")
}

struct Mount<'a> {
    device: &'a [u8],
    /// The directory of the file system that is mounted.
    root: PathBuf,
    point: PathBuf,
    fs_type: &'a [u8],
    source: &'a [u8],
}

impl Mount<'_> {
    fn into_view(self) -> Option<ViewMount> {
        let name = str::from_utf8(self.source).ok()?;
        let (side, key) = Side::ALL
            .into_iter()
            .find_map(|side| Some((side, name.strip_prefix(&source(side, ""))?)))?;
        // Any user can name a mount, and the key becomes part of a path.
        let valid = matches!(self.fs_type, b"fuse" | b"fuse.holdfs")
            && key.chars().all(is_key_char)
            && !matches!(key, "" | "." | "..");
        valid.then(|| ViewMount { mountpoint: self.point, side, key: key.into() })
    }
}

/// See proc_pid_mountinfo(5).
fn parse(table: &[u8]) -> impl Iterator<Item = Mount<'_>> {
    table.split(|&b| b == b'\n').filter_map(|line| {
        let mut fields = line.split(|&b| b == b' ');
        let device = fields.nth(2)?;
        let root = PathBuf::from_bytes(unescape(fields.next()?));
        let point = PathBuf::from_bytes(unescape(fields.next()?));
        fields.find(|&field| field == b"-")?;
        Some(Mount { device, root, point, fs_type: fields.next()?, source: fields.next()? })
    })
}

/// The kernel writes a space, tab, newline or backslash as three octal digits.
fn unescape(mut field: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(field.len());
    loop {
        field = match field {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', rest @ ..] => {
                bytes.push((a - b'0') << 6 | (b - b'0') << 3 | (c - b'0'));
                rest
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                rest
            }
            [] => return bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn views_are_found_by_type_and_source_whatever_their_paths() {
        let table = b"22 1 8:1 / / rw shared:1 - ext4 /dev/sda1 rw\n\
            40 22 0:50 / /m/a\\040b\\012\\134\xe9 rw shared:7 master:2 - fuse.holdfs holdfs:ide:p-1 rw\n\
            41 22 0:51 / /m/root rw - fuse holdfs:agent:p-1 rw,user_id=0\n\
            42 22 0:52 / /m/type rw - tmpfs holdfs:agent:p-1 rw\n\
            43 22 0:53 / /m/key rw - fuse holdfs:agent:../p rw\n";
        let view = |point: &[u8], side| ViewMount {
            mountpoint: PathBuf::from_bytes(point.into()),
            side,
            key: "p-1".into(),
        };
        let found: Vec<_> = parse(table).filter_map(Mount::into_view).collect();
        assert_eq!(found, [view(b"/m/a b\n\\\xe9", Side::Ide), view(b"/m/root", Side::Agent)]);
        assert!(is_mountpoint(Path::new("/proc")).unwrap());
        assert!(!is_mountpoint(Path::new("/proc/self")).unwrap());
    }

    #[test]
    fn a_bind_mount_of_a_directory_its_parent_or_its_child_is_an_alias() {
        let table = b"1 0 8:1 / / rw - ext4 a rw\n\
            2 1 8:2 /users /home rw - ext4 b rw\n\
            3 1 8:2 / /usr/disk rw - ext4 b rw\n\
            4 1 8:2 /users/me/app/src /opt/src rw - ext4 b rw\n\
            5 1 8:2 /users/me/apple /opt/other rw - ext4 b rw\n";
        let mounts: Vec<_> = parse(table).collect();
        let found = aliases_of(&mounts, Path::new("/home/me/app"));
        assert_eq!(found, ["/usr/disk/users/me/app", "/opt/src"].map(Path::new));
    }

    #[test]
    fn resolving_follows_symlinks_only_outside_views() {
        let temp = tempfile::tempdir().unwrap();
        let dir = temp.path().canonicalize().unwrap();
        std::fs::create_dir(dir.join("view")).unwrap();
        symlink("view", dir.join("link")).unwrap();
        symlink("/", dir.join("view/out")).unwrap();
        symlink("loop", dir.join("loop")).unwrap();
        let views = [ViewMount { mountpoint: dir.join("view"), side: Side::Ide, key: "k".into() }];
        let resolved = |path| resolve(&views, &dir.join(path));
        assert_eq!(resolved("link/out/x").unwrap(), dir.join("view/out/x"));
        assert_eq!(resolved("link/../new/").unwrap(), dir.join("new"));
        assert!(resolved("loop").is_err());
    }
}

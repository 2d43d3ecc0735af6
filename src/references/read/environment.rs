//! The directories that a Python environment adds to its search path, as an editable install does.

use crate::path::RelPath;
use crate::references::Content;
use crate::references::follow::{As, At, Follower};
use crate::references::found::Extent;
use crate::version::Kind;

/// The lines of a `.pth` file that are directories, as against comments and code.
pub fn directories(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end);
    lines.filter(|line| !line.is_empty() && !line.starts_with(b"#") && !is_code(line))
}

fn is_code(line: &[u8]) -> bool {
    line.starts_with(b"import ") || line.starts_with(b"import\t")
}

pub fn is_library(name: &[u8]) -> bool {
    name.starts_with(b"python") || name.starts_with(b"pypy")
}

impl Follower<'_> {
    /// Gates what the interpreter would import first from the directories that `root` adds.
    pub(in crate::references) fn environment(&mut self, at: &At, root: &RelPath) {
        let (mut code, mut searched) = (Vec::new(), Vec::new());
        for file in self.path_files(root) {
            let Some(text) = self.text(&file) else { continue };
            let at = at.next(&file).in_dir(file.parent());
            for dir in directories(&text) {
                searched.extend(self.dir(&at, dir, Extent::PythonPath));
            }
            let lines = text.split(|&byte| byte == b'\n').filter(|line| is_code(line));
            code.extend(lines.map(|line| (at.clone(), line.to_vec())));
        }
        // Such a line runs at each start, and may import from one of those directories.
        for (at, line) in code {
            for dir in &searched {
                self.inline(&at.in_dir(dir.clone()), &As::PythonModule, &line);
            }
        }
    }

    fn path_files(&mut self, root: &RelPath) -> Vec<RelPath> {
        let mut found = Vec::new();
        let libraries = self.listing(root, b"lib");
        for (library, _) in libraries.iter().filter(|(path, _)| is_library(path.name())) {
            let all = self.listing(library, b"site-packages").into_iter();
            let files =
                all.filter(|(path, kind)| *kind != Kind::Dir && path.name().ends_with(b".pth"));
            found.extend(files.map(|(path, _)| path));
        }
        found
    }

    fn listing(&mut self, dir: &RelPath, name: &[u8]) -> Vec<(RelPath, Kind)> {
        let Some(dir) = self.resolve(dir, name) else { return Vec::new() };
        self.lists(&dir);
        self.content.names(&dir)
    }
}

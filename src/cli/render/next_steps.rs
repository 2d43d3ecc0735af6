//! What to run on the host after a run, because packages that the jail installed stay in the jail.

use std::collections::BTreeSet;

use crate::holding::Change;
use crate::path::RelPath;

/// A manifest, a lock file of it, and the command that installs from them. A manifest with none of
/// its lock files gets its first row.
const INSTALLERS: [(&str, &str, &str); 10] = [
    ("package.json", "package-lock.json", "npm install"),
    ("package.json", "pnpm-lock.yaml", "pnpm install"),
    ("package.json", "yarn.lock", "yarn install"),
    ("package.json", "bun.lock", "bun install"),
    ("pyproject.toml", "pyproject.toml", "pip install -e ."),
    ("pyproject.toml", "uv.lock", "uv sync"),
    ("pyproject.toml", "poetry.lock", "poetry install"),
    ("requirements.txt", "requirements.txt", "pip install -r requirements.txt"),
    ("Gemfile", "Gemfile.lock", "bundle install"),
    ("composer.json", "composer.lock", "composer install"),
];

/// A sentence for each directory whose manifest or lock file is among `changes`. It begins with `when`
/// and that file's name. `exists` looks at the real tree.
pub fn installs(
    changes: &[&Change],
    when: &str,
    exists: &dyn Fn(&RelPath) -> bool,
) -> BTreeSet<String> {
    // The manifests within a tree, such as a virtual environment, are not the project's.
    let edits =
        changes.iter().filter(|change| change.tree.is_none()).flat_map(|change| &change.edits);
    let held = BTreeSet::from_iter(edits.filter(|edit| edit.new.is_some()).map(|edit| &edit.path));
    let sentence = |path: &&RelPath| {
        let dir = path.parent();
        let beside = |name: &str| dir.join(name).expect("it is a name");
        let is_it = |name: &str| name.as_bytes() == path.name();
        let (manifest, ..) =
            INSTALLERS.iter().find(|(manifest, lock, _)| is_it(manifest) || is_it(lock))?;
        let rows = || INSTALLERS.iter().filter(|row| row.0 == *manifest);
        let changed =
            rows().rfind(|(manifest, lock, _)| lock != manifest && held.contains(&beside(lock)));
        let (.., command) =
            changed.or(rows().rfind(|row| exists(&beside(row.1)))).or(rows().next())?;
        let place = if dir.is_root() { String::new() } else { format!(" in {dir}") };
        Some(match changed {
            Some((_, lock, _)) => {
                format!("{when} {lock}, run `{command}`{place} to get its packages")
            }
            None => {
                format!("{when} {manifest}, run `{command}`{place} if its dependencies changed")
            }
        })
    };
    held.iter().filter_map(sentence).collect()
}

//! mise's configuration from outside the project, reduced to what chooses a tool's version.
//!
//! The rest can hold tokens: `[env]`, `[vars]`, tasks, hooks, and the options for downloads.

use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use super::above::FilesAbove;
use super::managers::is_trusted_above;
use super::{Toolchains, read};
use crate::bytes::show;
use crate::error::Error;
use crate::git::config::expand;
use crate::git::remote::has_private_url;
use crate::jail::layout::Layout;
use crate::jail::system::entries;
use crate::jail::{Wanted, shell_word};
use crate::project;

/// The options of a tool, also in a lock file, that say which program runs.
const TOOL_OPTIONS: &str = "backend bin bin_path components exe filter_bins os path prefix \
    profile ref rename_exe symlink_bins targets version virtualenv";

/// The settings that bear on which version runs, by the start of their names.
const SETTINGS: &str = "asdf_compat disable_backends disable_tools enable_tools experimental \
    idiomatic_version_file legacy_version_file lockfile not_found_";

/// Variables that choose which files are read.
const PASSED: &str = "MISE_CEILING_PATHS MISE_ENV MISE_IGNORED_CONFIG_PATHS";

const TRUSTED: &str = "MISE_TRUSTED_CONFIG_PATHS";

pub fn add(layout: &mut Layout, wanted: &Wanted, found: &mut Toolchains, above: &mut FilesAbove) {
    let user = project::xdg("XDG_CONFIG_HOME", ".config").map(|dir| dir.join("mise"));
    let system = named("MISE_SYSTEM_CONFIG_DIR").unwrap_or_else(|| "/etc/mise".into());
    let mut files = Vec::new();
    for (variable, dir) in [
        ("MISE_CONFIG_DIR", named("MISE_CONFIG_DIR").or(user)),
        ("MISE_SYSTEM_CONFIG_DIR", Some(system)),
    ] {
        let Some(dir) = dir else { continue };
        let in_dir = files_in(&dir);
        if !in_dir.is_empty() {
            found.set(variable, dir);
        }
        files.extend(in_dir);
    }
    if let Some(file) = named("MISE_GLOBAL_CONFIG_FILE") {
        found.set("MISE_GLOBAL_CONFIG_FILE", &file);
        files.push(file);
    }
    let trust = Trust::on_host(layout, &files);
    let mut trusted_files = files.clone();
    for dir in layout.bounds.project.ancestors().skip(1) {
        for file in files_found_from(dir).filter(|file| is_trusted_above(layout, file, dir)) {
            if trust.covers(dir) {
                trusted_files.push(file.clone());
            }
            above.note(dir, &file);
            files.push(file);
        }
    }
    files.sort();
    files.dedup();
    for file in &files {
        found.warnings.extend(add_file(layout, wanted, file));
    }
    for name in PASSED.split(' ') {
        env::var_os(name).into_iter().for_each(|value| found.set(name, value));
    }
    let parts = trust.within(&layout.bounds.project);
    let at_each_path = |top: &PathBuf| {
        let parts = parts.iter().filter_map(|part| part.strip_prefix(&layout.bounds.project).ok());
        Vec::from_iter(parts.map(|part| top.join(part).components().collect::<PathBuf>()))
    };
    let mut trusted = Vec::from_iter(layout.bounds.project_paths().flat_map(at_each_path));
    let real = |file: &PathBuf| Some(layout.bounds.trace(file).ok()?.path);
    trusted.extend(trusted_files.iter().filter_map(real));
    trusted.retain(|path| !path.as_os_str().as_bytes().contains(&b':'));
    found.set(TRUSTED, env::join_paths(trusted).unwrap_or_default());
}

fn named(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).map(PathBuf::from)
}

fn read_table(layout: &Layout, file: &Path) -> Option<Table> {
    String::from_utf8(read(layout, file, 4 << 20)?).ok()?.parse().ok()
}

/// Where mise on the host trusts the configuration. Even a tool's version can be a template that
/// runs a command, so mise in the jail must trust no more.
struct Trust {
    /// Each counts with all that is beneath it.
    trees: Vec<PathBuf>,
    /// Where the user has run `mise trust`.
    directories: Vec<PathBuf>,
}

impl Trust {
    /// `own` has the user's and the system's files, which may name trees to trust.
    fn on_host(layout: &Layout, own: &[PathBuf]) -> Self {
        let mut trees = Vec::from_iter(env::split_paths(&env::var_os(TRUSTED).unwrap_or_default()));
        for table in own.iter().filter_map(|file| read_table(layout, file)) {
            let listed = table.get("settings").and_then(|all| all.get("trusted_config_paths"));
            let listed = listed.and_then(Value::as_array).into_iter().flatten();
            trees.extend(listed.filter_map(Value::as_str).map(|tree| expand(tree.as_bytes())));
        }
        trees.retain(|tree| tree.is_absolute());
        let real = |tree: PathBuf| layout.bounds.trace(&tree).map_or(tree, |traced| traced.path);
        // `mise trust` makes a symlink to the directory.
        let default = || Some(project::xdg("XDG_STATE_HOME", ".local/state")?.join("mise"));
        let state = named("MISE_STATE_DIR").or_else(default);
        let links = state.into_iter().flat_map(|state| entries(state.join("trusted-configs")));
        Self {
            trees: trees.into_iter().map(real).collect(),
            directories: links.filter_map(|link| link.path().read_link().ok()).collect(),
        }
    }

    fn covers(&self, dir: &Path) -> bool {
        self.trees.iter().any(|tree| dir.starts_with(tree))
            || self.directories.iter().any(|trusted| trusted == dir)
    }

    /// The trusted parts of the project.
    fn within(&self, project: &Path) -> Vec<PathBuf> {
        if self.covers(project) {
            return vec![project.into()];
        }
        let all = self.trees.iter().chain(&self.directories);
        all.filter(|dir| dir.starts_with(project)).cloned().collect()
    }
}

/// The files that mise may read in a directory of its own.
fn files_in(dir: &Path) -> Vec<PathBuf> {
    let parts = entries(dir.join("conf.d")).map(|entry| entry.path());
    let parts = parts.filter(|file| file.extension().is_some_and(|end| end == "toml"));
    files_named(dir, &["config.", "mise.", "settings."]).chain(parts).collect()
}

/// The files that mise may read for any directory above the current one.
fn files_found_from(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let own = [".config/mise", ".mise", "mise"].map(|name| files_in(&dir.join(name)));
    let beside = files_named(dir, &["mise.", ".mise."]);
    beside.chain(files_named(&dir.join(".config"), &["mise."])).chain(own.into_iter().flatten())
}

fn files_named(dir: &Path, starts: &'static [&str]) -> impl Iterator<Item = PathBuf> + use<> {
    let is_wanted = move |name: &[u8]| {
        starts.iter().any(|start| name.starts_with(start.as_bytes()))
            && (name.ends_with(b".toml") || name.ends_with(b".lock"))
    };
    let wanted = entries(dir.to_owned()).filter(move |file| is_wanted(file.file_name().as_bytes()));
    wanted.map(|file| file.path())
}

/// Returns a warning if the jail's copy lacks something that programs would notice.
fn add_file(layout: &mut Layout, wanted: &Wanted, file: &Path) -> Option<Error> {
    let real = layout.bounds.trace(file).ok()?;
    if wanted.reads.iter().any(|granted| real.path.starts_with(&granted.path)) {
        layout.link(&real);
        return None;
    }
    let Some(table) = read_table(layout, file) else {
        let why = format!("{} is not valid TOML, so mise in the jail lacks it", show(file));
        return Some(Error::new(why).hint("mend it; until then the jail may run other versions"));
    };
    layout.alter(file, versions_only(&table).to_string().into());
    let mut names = variables(table.get("env")?);
    names.retain(|name| wanted.variables.iter().all(|passed| passed != name));
    let word = shell_word(file.as_os_str().as_bytes());
    (!names.is_empty()).then(|| {
        let names = names.join(", ");
        Error::new(format_args!("mise in the jail lacks the [env] of {}: {names}", show(file)))
            .hint(format_args!(
                "pass each with `--env NAME`, or the whole file with `--read {word}`"
            ))
    })
}

/// The names that an `[env]` table or a list of them sets.
fn variables(env: &Value) -> Vec<&str> {
    match env {
        Value::Table(table) => table.keys().map(String::as_str).collect(),
        Value::Array(tables) => tables.iter().flat_map(variables).collect(),
        _ => Vec::new(),
    }
}

fn versions_only(config: &Table) -> Table {
    let mut kept = Table::new();
    for (section, value) in config {
        let Value::Table(table) = value else { continue };
        let mut table = table.clone();
        match section.as_str() {
            "tools" => table.iter_mut().for_each(|(_, tool)| keep_version_options(tool)),
            "settings" => {
                table.retain(|name, _| SETTINGS.split(' ').any(|start| name.starts_with(start)));
            }
            "alias" | "tool_alias" | "plugins" => {}
            _ => continue,
        }
        table.retain(|name, value| !has_private_url(name) && !has_private_url(&value.to_string()));
        kept.insert(section.clone(), table.into());
    }
    kept
}

fn keep_version_options(tool: &mut Value) {
    match tool {
        Value::Array(versions) => versions.iter_mut().for_each(keep_version_options),
        Value::Table(options) => {
            options.retain(|name, _| TOOL_OPTIONS.split(' ').any(|known| known == name));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_chooses_a_version_is_kept() {
        let parse = |text: &str| text.parse::<Table>().unwrap();
        let config = parse(
            r#"env_file = "made-up"
            tools.node = ["22", { version = "20", postinstall = "login made-up" }]
            tools."pipx:git+https://made-up@a.test/b" = "1"
            tools.go = { version = "1.22", install_env = { TOKEN = "made-up" } }
            plugins = { open = "https://a.test/b", own = "https://me:made-up@a.test/b" }
            settings = { idiomatic_version_file_enable_tools = ["node"], github_token = "made-up" }
            env.TOKEN = "made-up"
            tasks.deploy.run = "deploy made-up""#,
        );
        let expected = parse(
            r#"tools = { node = ["22", { version = "20" }], go = { version = "1.22" } }
            plugins.open = "https://a.test/b"
            settings.idiomatic_version_file_enable_tools = ["node"]"#,
        );
        assert_eq!(parse(&versions_only(&config).to_string()), expected);
    }
}

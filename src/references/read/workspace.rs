//! Node packages whose source is in the project: members of a workspace, and linked dependencies.

use serde_json::Value;

use super::documents::texts;
use crate::path::RelPath;
use crate::references::can_name;
use crate::references::follow::{As, At, Follower, Wanted};
use crate::references::shell::UNKNOWN;
use crate::references::table::Format;
use crate::version::Kind;

const DEPENDENCIES: [&str; 4] =
    ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies"];
const LINKS: [&str; 3] = ["file:", "link:", "portal:"];

impl Follower<'_> {
    /// Follows an import such as `@acme/lint/base`, if its package is one of the project's own.
    pub(super) fn package_import(&mut self, at: &At, specifier: &str) {
        let (name, subpath) = split(specifier);
        let Some(dir) = self.own_package(at, name) else { return };
        for entry in entries(&self.manifest(at, &dir, "package.json", Format::Json), subpath) {
            for path in self.modules(&dir, entry.as_bytes()) {
                // A package of tools is followed like a script. A library is source like any other.
                if self.is_shipped(at, &path) {
                    self.import(at, &path, As::JavaScript);
                } else {
                    self.main(at, &path, As::JavaScript);
                }
            }
        }
    }

    /// The package's directory, by the link that an install has made or else by the manifests.
    fn own_package(&mut self, at: &At, name: &str) -> Option<RelPath> {
        let mut is_declared = false;
        for dir in at.file.ancestors().rev().chain([RelPath::root()]) {
            let installed = self.resolve(&dir, format!("node_modules/{name}").as_bytes());
            if let Some(linked) = installed.filter(can_name) {
                return Some(linked);
            }
            let manifest = self.manifest(at, &dir, "package.json", Format::Json);
            for version in DEPENDENCIES.iter().filter_map(|table| manifest[table][name].as_str()) {
                if let Some(path) = LINKS.iter().find_map(|link| version.strip_prefix(link)) {
                    return self.resolve(&dir, path.as_bytes());
                }
                is_declared |= version == "*" || version.starts_with("workspace:");
            }
            let pnpm = self.manifest(at, &dir, "pnpm-workspace.yaml", Format::Yaml);
            let listed = &manifest["workspaces"];
            let patterns = [listed, &listed["packages"], &pnpm["packages"]].map(texts).concat();
            // Most imports are of other people's packages, and must not cost a search of each member.
            let mut members = self.members_called(&dir, &patterns, name);
            if is_declared && !members.iter().any(|member| self.has_name(at, member, name)) {
                members = self.members(&dir, &patterns);
            }
            if let Some(member) = members.into_iter().find(|member| self.has_name(at, member, name))
            {
                return Some(member);
            }
        }
        None
    }

    /// The directories of a workspace that would have the last part of `name` as their own.
    fn members_called(&mut self, top: &RelPath, patterns: &[&str], name: &str) -> Vec<RelPath> {
        let last = name.rsplit('/').next().unwrap_or(name);
        let paths = patterns.iter().map(|pattern| pattern.replace("**", "*").replace('*', last));
        let paths = paths.filter(|path| path.trim_end_matches('/').ends_with(last));
        paths.filter_map(|path| self.resolve(top, path.as_bytes())).collect()
    }

    fn members(&mut self, top: &RelPath, patterns: &[&str]) -> Vec<RelPath> {
        let mut members = Vec::new();
        for pattern in patterns {
            let pattern = pattern.trim_start_matches("./").trim_end_matches('/');
            let parts = Vec::from_iter(pattern.split("**").map(str::as_bytes));
            let manifests = [&parts.join(&UNKNOWN)[..], b"/package.json"].concat();
            members.extend(self.matching(top, &manifests, Wanted::All).iter().map(RelPath::parent));
        }
        members
    }

    fn has_name(&mut self, at: &At, dir: &RelPath, name: &str) -> bool {
        self.manifest(at, dir, "package.json", Format::Json)["name"] == name
    }

    /// Null if `dir` has no such file.
    fn manifest(&mut self, at: &At, dir: &RelPath, name: &str, format: Format) -> Value {
        let path = dir.join(name).expect("a valid name");
        let text = if self.is(&path, Kind::File) { self.text(&path) } else { None };
        text.and_then(|text| self.parse(&at.next(&path), format, &text)).unwrap_or_default()
    }
}

/// A specifier's package, and the rest of it from its slash.
fn split(specifier: &str) -> (&str, &str) {
    let slashes_in_name = usize::from(specifier.starts_with('@'));
    let end = specifier.match_indices('/').nth(slashes_in_name);
    specifier.split_at(end.map_or(specifier.len(), |(at, _)| at))
}

/// The modules that `subpath` of a package can lead to, under any condition.
fn entries(manifest: &Value, subpath: &str) -> Vec<String> {
    let wanted = format!(".{subpath}");
    let mut found = Vec::new();
    // Each value comes with the text that a `*` in it stands for.
    let mut todo = vec![(&manifest["exports"], "*")];
    while let Some((value, star)) = todo.pop() {
        found.extend(value.as_str().map(|target| target.replace('*', star)));
        todo.extend(value.as_array().into_iter().flatten().map(|item| (item, star)));
        for (key, inner) in value.as_object().into_iter().flatten() {
            if let Some((start, end)) = key.split_once('*') {
                let matched = wanted.strip_prefix(start).and_then(|rest| rest.strip_suffix(end));
                todo.extend(matched.map(|star| (inner, star)));
            } else if *key == wanted || !(key.starts_with('.') || key == "types") {
                todo.push((inner, star));
            }
        }
    }
    if manifest["exports"].is_null() {
        let main = manifest["main"].as_str().unwrap_or("index");
        found.push(if subpath.is_empty() { main.into() } else { wanted });
    }
    found
}

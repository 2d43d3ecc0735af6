//! `package.json` and `.npmrc`.

use serde_json::Value;

use super::documents::texts;
use crate::references::follow::{At, Follower};
use crate::references::table::{self, Format};

/// The scripts that an install runs, and those that packing and publishing do.
const LIFECYCLE: &str = "preinstall install postinstall prepublish preprepare prepare postprepare \
    dependencies pnpm:devPreinstall prepack postpack prepublishOnly";

impl Follower<'_> {
    fn scripts(&mut self, at: &At, manifest: &Value, wanted: impl Fn(&str) -> bool) {
        for (name, command) in manifest["scripts"].as_object().into_iter().flatten() {
            if let Some(command) = command.as_str().filter(|_| wanted(name)) {
                self.command(&at.part(format_args!("script `{name}`")), command.as_bytes(), None);
            }
        }
    }

    pub(super) fn package(&mut self, at: &At, text: &[u8]) {
        let Some(manifest) = self.parse(at, Format::Json, text) else { return };
        self.scripts(at, &manifest, |name| LIFECYCLE.split_ascii_whitespace().any(|it| it == name));
        for key in ["lint-staged", "simple-git-hooks", "husky/hooks"] {
            let hooks = manifest.pointer(&format!("/{key}")).and_then(Value::as_object);
            for (name, commands) in hooks.into_iter().flatten() {
                let at = at.part(format_args!("{key} `{name}`"));
                texts(commands).iter().for_each(|it| self.command(&at, it.as_bytes(), None));
            }
        }
        for key in ["eslintConfig", "prettier", "stylelint", "babel"] {
            self.document(at, table::named(".eslintrc"), &manifest[key]);
        }
    }

    /// `name` may end in a `*`, as `npm-run-all` takes it.
    pub(super) fn script(&mut self, at: &At, text: &[u8], name: &str) {
        let Some(manifest) = self.parse(at, Format::Json, text) else { return };
        let fits =
            |it: &str| name.split_once('*').map_or(it == name, |(start, _)| it.starts_with(start));
        self.scripts(at, &manifest, |it| {
            ["", "pre", "post"].iter().any(|start| it.strip_prefix(start).is_some_and(fits))
        });
    }

    pub(super) fn npmrc(&mut self, at: &At, text: &[u8]) {
        let text = String::from_utf8_lossy(text);
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            let (at, value) =
                (at.part(key.trim()), value.trim().trim_matches(['"', '\'']).as_bytes());
            match key.trim() {
                "node-options" => self.variable(&at, b"NODE_OPTIONS", value),
                "script-shell" | "shell" | "git" | "node-gyp" | "init-module" | "userconfig"
                | "globalconfig" | "pnpmfile" | "global-pnpmfile" => self.setting(&at, value),
                _ => {}
            }
        }
    }
}

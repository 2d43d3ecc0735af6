//! The rule files in `rules/`, grouped by the step of the precedence that reads them.

use std::sync::{Arc, LazyLock};

use super::layer::{Layer, Style};
use super::{Builtin, Inspector, RuleFile, RuleInfo, embedded};

pub static PACKS: LazyLock<Packs> = LazyLock::new(Packs::load);
/// The part of the catalogue that is about coding agents.
pub static AGENTS: LazyLock<Layer> = LazyLock::new(|| layer(Style::Folded, "catalogue/agents"));
/// Each `holdfs run` needs these at its start, and none of the others.
pub static SECRETS: LazyLock<Layer> = LazyLock::new(|| layer(Style::Folded, "secrets.ron"));

pub struct Packs {
    pub environments: Layer,
    pub bytecode: Layer,
    pub swap: Layer,
    pub catalogue: Layer,
    pub git_held: Layer,
    pub git_bookkeeping: Layer,
    pub generic: Layer,
    pub inert: Layer,
    pub known: Layer,
    pub fallback: Layer,
    pub temporary: Layer,
    pub writable: Layer,
    pub outputs: Layer,
    inspectors: Vec<(Arc<RuleInfo>, Inspector)>,
}

fn layer(style: Style, prefix: &str) -> Layer {
    let file = |(name, text): (&str, &str)| RuleFile { name: name.into(), text: text.into() };
    let files: Vec<_> = embedded::files(prefix).map(file).collect();
    let parsed = files.iter().flat_map(|file| file.parse().expect("embedded rules are valid"));
    Layer::new(style, &parsed.collect::<Vec<_>>())
}

impl Packs {
    fn load() -> Self {
        let folded = |prefix| layer(Style::Folded, prefix);
        let catalogue = folded("catalogue/");
        let git_bookkeeping = layer(Style::Exact, "git-bookkeeping.ron");
        let git_held = folded("git-held.ron");
        let inspectors = (catalogue.infos().chain(git_held.infos()).cloned())
            .filter_map(|info| Inspector::for_rule(&info.id).map(|inspector| (info, inspector)))
            .chain([(RuleInfo::builtin(Builtin::StyleSheet), Inspector::StyleSheet)])
            .collect();
        Self {
            environments: folded("environments.ron"),
            bytecode: folded("bytecode.ron"),
            swap: folded("swap.ron"),
            catalogue,
            git_held,
            git_bookkeeping,
            generic: folded("generic.ron"),
            inert: folded("inert.ron"),
            known: folded("known.ron"),
            fallback: folded("fallback.ron"),
            temporary: folded("temporary.ron"),
            writable: layer(Style::Exact, "writable.ron"),
            outputs: folded("outputs.ron"),
            inspectors,
        }
    }

    /// Every rule of every layer.
    pub fn infos(&self) -> impl Iterator<Item = &Arc<RuleInfo>> {
        let Self { environments, bytecode, swap, catalogue, git_held, git_bookkeeping, .. } = self;
        let Self { generic, inert, known, fallback, temporary, writable, outputs, .. } = self;
        let by_place = [environments, bytecode, swap, catalogue, git_held, git_bookkeeping];
        let by_kind = [generic, inert, known, fallback, temporary, writable, outputs, &*SECRETS];
        by_place.into_iter().chain(by_kind).flat_map(Layer::infos)
    }

    /// Compares the whole rule, since one that holdfs 0.1.0 stored may be a user's with the same id.
    pub fn inspector(&self, rule: &RuleInfo) -> Option<Inspector> {
        self.inspectors.iter().find(|(info, _)| **info == *rule).map(|&(_, inspector)| inspector)
    }
}

//! The rule files in `rules/`, embedded and grouped by the step of the precedence that reads them.

use std::sync::{Arc, LazyLock};

use super::layer::{Layer, Style};
use super::{Inspector, RuleFile, RuleInfo};

pub static PACKS: LazyLock<Packs> = LazyLock::new(Packs::load);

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
    pub secrets: Layer,
    inspectors: Vec<(Arc<RuleInfo>, Inspector)>,
}

macro_rules! embed {
    ($($name:literal),*) => {
        &[$((concat!($name, ".ron"), include_str!(concat!("../../rules/", $name, ".ron")))),*]
    };
}

fn layer(style: Style, texts: &[(&str, &str)]) -> Layer {
    let file = |&(name, text): &(&str, &str)| RuleFile { name: name.into(), text: text.into() };
    let files: Vec<_> = texts.iter().map(file).collect();
    let parsed = files.iter().flat_map(|file| file.parse().expect("embedded rules are valid"));
    Layer::new(style, &parsed.collect::<Vec<_>>())
}

impl Packs {
    fn load() -> Self {
        let folded = |texts| layer(Style::Folded, texts);
        let catalogue = folded(embed![
            "catalogue/agents",
            "catalogue/automation",
            "catalogue/desktop",
            "catalogue/editors",
            "catalogue/git",
            "catalogue/go",
            "catalogue/infrastructure",
            "catalogue/jvm",
            "catalogue/dotnet",
            "catalogue/native",
            "catalogue/node",
            "catalogue/other-languages",
            "catalogue/php",
            "catalogue/python",
            "catalogue/ruby",
            "catalogue/rust",
            "catalogue/shells"
        ]);
        let git_bookkeeping = layer(Style::Exact, embed!["git-bookkeeping"]);
        let git_held = folded(embed!["git-held"]);
        let inspectors = (catalogue.infos().chain(git_held.infos()))
            .filter_map(|info| Some((info.clone(), Inspector::for_rule(&info.id)?)))
            .collect();
        Self {
            environments: folded(embed!["environments"]),
            bytecode: folded(embed!["bytecode"]),
            swap: folded(embed!["swap"]),
            catalogue,
            git_held,
            git_bookkeeping,
            generic: folded(embed!["generic"]),
            inert: folded(embed!["inert"]),
            known: folded(embed!["known"]),
            fallback: folded(embed!["fallback"]),
            temporary: folded(embed!["temporary"]),
            secrets: folded(embed!["secrets"]),
            inspectors,
        }
    }

    /// Compares the whole rule, since a user's rule may reuse the id of an embedded one.
    pub fn inspector(&self, rule: &RuleInfo) -> Option<Inspector> {
        self.inspectors.iter().find(|(info, _)| **info == *rule).map(|&(_, inspector)| inspector)
    }
}

//! The settings that an agent ties to the project's path.
//!
//! A jail that starts from an IDE view has the project at that view's path, so these settings are
//! repeated for it. Runs share the configuration in a home, so every run repeats them for every view.

use std::path::{Path, PathBuf};

use super::document::{Table, Value};
use super::repeat;
use crate::jail::Bounds;
use crate::text::replace_path;

#[derive(Default)]
pub struct ProjectPaths {
    root: PathBuf,
    ide_views: Vec<PathBuf>,
    /// The paths by which the agent on the host may know the project.
    known_as: Vec<PathBuf>,
}

impl ProjectPaths {
    pub fn new(bounds: &Bounds, known_as: Vec<PathBuf>) -> Self {
        Self { root: bounds.project.clone(), ide_views: bounds.ide_views.clone(), known_as }
    }

    pub(super) fn is_ours(&self, path: &str) -> bool {
        let is_path = |own: &String| Path::new(own) == Path::new(path);
        let known_as = self.known_as.iter().filter_map(|own| own.to_str());
        known_as.flat_map(|own| self.in_views(own).chain([own.into()])).any(|own| is_path(&own))
    }

    /// `text` for each view, if it names the project's path.
    fn in_views<'a>(&'a self, text: &'a str) -> impl Iterator<Item = String> + 'a {
        self.ide_views.iter().filter_map(move |view| self.in_view(text, view))
    }

    fn in_view(&self, text: &str, view: &Path) -> Option<String> {
        let moved = replace_path(text, self.root.to_str()?, view.to_str()?);
        (moved != text).then_some(moved)
    }

    /// `projects` has an entry for each path. What a view's own entry sets stays.
    pub(super) fn repeat_entries(&self, projects: &mut Table) {
        let repeated = projects
            .0
            .iter()
            .flat_map(|(path, entry)| self.in_views(path).map(move |path| (path, entry.clone())));
        let mut all = Table(repeated.collect());
        all.overlay(projects);
        *projects = all;
    }

    /// Repeats the tables in lists, at any depth, whose `field` has the project's path.
    pub(super) fn repeat_elements(&self, table: &mut Table, field: &str) {
        for value in table.0.values_mut() {
            match value {
                Value::Table(inner) => self.repeat_elements(inner, field),
                Value::List(list) => {
                    let twins = list.iter().flat_map(|element| self.twins_of(element, field));
                    let twins = Vec::from_iter(twins.filter(|twin| !list.contains(twin)));
                    list.extend(twins);
                }
                _ => {}
            }
        }
    }

    fn twins_of(&self, element: &Value, field: &str) -> Vec<Value> {
        let Value::Table(element) = element else { return Vec::new() };
        let Some(Value::Text(path)) = element.0.get(field) else { return Vec::new() };
        let with_path = |path| {
            let mut twin = element.clone();
            twin.0.insert(field.into(), Value::Text(path));
            Value::Table(twin)
        };
        self.in_views(path).map(with_path).collect()
    }

    /// Repeats each rule that forbids something at the project's path.
    pub(super) fn repeat_rules(&self, table: &mut Table) {
        for view in &self.ide_views {
            repeat::forbidding_rules(table, &|rule| self.in_view(rule, view));
        }
    }
}

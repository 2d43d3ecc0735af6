//! What a jail gets in place of its keys: other values, and an authority to trust.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::{env, fs};

use aho_corasick::{AhoCorasick, MatchKind};
use serde::{Deserialize, Serialize};

use super::RUNTIME;
use super::environment::CERTIFICATES;
use super::layout::{Entry, Layout};
use crate::error::{Error, Result};
use crate::keys::{SYSTEM_BUNDLES, Secret};

/// For the programs that bring their own authorities. Each of these takes the place of those.
const REPLACING: [&str; 3] = ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "AWS_CA_BUNDLE"];
/// Each of these adds to them.
const ADDING: [&str; 3] = ["NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "DENO_CERT"];

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Placeholders {
    /// The certificate of the run's authority, in PEM form.
    pub authority: String,
    /// The placeholder of each key, by its variable's name.
    pub variables: BTreeMap<String, String>,
}

impl Placeholders {
    /// Changes a jail's files and variables. Returns warnings.
    pub(super) fn add(
        &self,
        layout: &mut Layout,
        variables: &mut Vec<(OsString, OsString)>,
    ) -> Result<Vec<Error>> {
        let mut all = BTreeMap::from_iter(variables.drain(..));
        self.replace_keys(&mut all)?;
        let warnings = self.add_authority(layout, &mut all);
        variables.extend(all);
        Ok(warnings)
    }

    /// Another variable that is passed may have a key in it too.
    fn replace_keys(&self, all: &mut BTreeMap<OsString, OsString>) -> Result<()> {
        let secret = |name: &String| Secret::new(name, env::var_os(name).as_deref());
        let secrets = self.variables.keys().map(secret).collect::<Result<Vec<_>>>()?;
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(secrets.iter().map(Secret::expose))
            .map_err(Error::new)?;
        let placeholders = Vec::from_iter(self.variables.values());
        for value in all.values_mut() {
            *value = OsString::from_vec(finder.replace_all_bytes(value.as_bytes(), &placeholders));
        }
        all.extend(self.variables.iter().map(|(name, value)| (name.into(), value.into())));
        Ok(())
    }

    /// The jail goes on trusting all that it would trust without keys.
    fn add_authority(
        &self,
        layout: &mut Layout,
        all: &mut BTreeMap<OsString, OsString>,
    ) -> Vec<Error> {
        let extended = |file: &Path| {
            let own = fs::read(file).ok()?;
            Some([&own[..], b"\n", self.authority.as_bytes()].concat())
        };
        let mut system = None;
        for bundle in SYSTEM_BUNDLES.map(Path::new) {
            if layout.reach(bundle)
                && let Some(bytes) = extended(bundle)
            {
                layout.alter(bundle, bytes);
                system.get_or_insert(bundle);
            }
        }
        let dir = Path::new(RUNTIME).join("certificates");
        let alone = dir.join("authority.pem");
        layout.put(&alone, Entry::Text(self.authority.clone().into()));

        let mut names = Vec::from_iter(CERTIFICATES.split(' ').chain(REPLACING).chain(ADDING));
        names.sort_unstable();
        names.dedup();
        let mut warnings = Vec::new();
        for name in names {
            let Some(value) = all.get_mut(&OsString::from(name)) else { continue };
            let file = Path::new(value);
            if file.is_file()
                && layout.reach(file)
                && let Some(bytes) = extended(file)
            {
                let copy = dir.join(format!("{name}.pem"));
                layout.put(&copy, Entry::Text(bytes));
                *value = copy.into();
            } else {
                let why = format!("programs that go by {name} will not trust a key's host");
                let hint = "keep that file outside the project, or do not pass the variable";
                warnings.push(Error::new(why).hint(hint));
            }
        }
        let own = all.get(&OsString::from("SSL_CERT_FILE")).cloned();
        let whole = own.clone().unwrap_or_else(|| system.unwrap_or(&alone).into());
        // A program that has no file of its own may have gone by SSL_CERT_FILE.
        let extra = own.unwrap_or_else(|| alone.clone().into());
        for (names, file) in [(REPLACING, whole), (ADDING, extra)] {
            for name in names {
                all.entry(name.into()).or_insert_with(|| file.clone());
            }
        }
        warnings
    }
}

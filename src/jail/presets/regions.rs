//! A cloud's hosts, whose names depend on the user's region.

use serde::Deserialize;

use super::format::{Pattern, Variable};
use super::{BUILT_IN, UserVariables};
use crate::error::{Error, Result};
use crate::jail::HostRule;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Regions {
    /// Each of these that is set names a region.
    variables: Vec<Variable>,
    /// The region if none of `variables` is set.
    default: String,
    /// Variables that name a region for some models only.
    more: Vec<Pattern>,
    /// With `{}` for the region.
    hosts: Vec<String>,
}

impl Regions {
    /// The variables that name a region.
    pub fn names<'a>(&'a self, user: &'a UserVariables) -> impl Iterator<Item = &'a str> {
        let names = self.variables.iter().map(|name| &**name).chain(user.matching(&self.more));
        names.filter(|name| user.value(name).is_some())
    }

    pub fn hosts(&self, user: &UserVariables) -> Result<Vec<HostRule>> {
        let mut regions = Vec::new();
        if !self.default.is_empty() && self.variables.iter().all(|name| user.value(name).is_none())
        {
            regions.push(&*self.default);
        }
        for name in self.names(user) {
            let region = user.value(name).unwrap_or_default();
            // Anything else could lead to a host outside the vendor's domain, or to all within it.
            if !region.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-') {
                return Err(Error::new(format_args!("{name} cannot be part of a host's name"))
                    .hint("a region or resource has only letters, digits and hyphens"));
            }
            regions.push(region);
        }
        let mut hosts = Vec::new();
        for region in regions {
            for pattern in &self.hosts {
                let host: HostRule = pattern.replace("{}", region).parse()?;
                hosts.push(BUILT_IN.irregular_hosts.get(&host).cloned().unwrap_or(host));
            }
        }
        Ok(hosts)
    }
}

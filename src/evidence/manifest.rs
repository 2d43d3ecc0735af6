//! The list of a bundle's members, as `b3sum` prints it. The signature is of this.

use std::collections::HashMap;

use super::archive::Member;

pub const NAME: &str = "manifest.b3";
pub const SIGNATURE: &str = "manifest.b3.sig";
pub const NAMESPACE: &str = "holdfs-bundle";

pub fn of(members: &[(String, Member)]) -> String {
    members.iter().map(|(name, member)| format!("{}  {name}\n", member.hash)).collect()
}

/// Says how `members` differ from those that `manifest` lists, if they do.
pub fn check(manifest: &[u8], members: &[(String, Member)]) -> Result<(), String> {
    if of(members).as_bytes() == manifest {
        return Ok(());
    }
    let text = String::from_utf8_lossy(manifest);
    let lines = text.lines().filter_map(|line| line.split_once("  "));
    let mut listed: HashMap<_, _> = lines.map(|(hash, name)| (name, hash)).collect();
    for (name, member) in members {
        match listed.remove(name.as_str()) {
            None => return Err(format!("{name} is not in the manifest")),
            Some(hash) if hash != member.hash.to_hex().as_str() => {
                return Err(format!("{name} does not match the manifest"));
            }
            Some(_) => {}
        }
    }
    Err(match listed.keys().min() {
        Some(name) => format!("{name} is missing"),
        None => "its members are not in the manifest's order".into(),
    })
}

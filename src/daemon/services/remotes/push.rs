//! Checks each branch of a push, and has the user's git push the very commit that was checked.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{Seek, Write};

use gix_hash::ObjectId;

use super::branches;
use super::errand::Errand;
use super::listing::Listing;
use super::made::Made;
use super::protocol::{BranchUpdate, Move, Pushed, Update};
use super::scratch::Scratch;
use crate::error::{Doing, Error, Result};
use crate::fs::jobs;
use crate::git::{Outbound, Refs, Value, at};
use crate::jail::services::PushRule;
use crate::journal::Op;
use crate::own_files;
use crate::path::RelPath;
use crate::text::{first_and_more, shell_word};

pub struct Push<'a> {
    errand: &'a Errand<'a>,
    scratch: &'a Scratch<'a>,
    rules: &'a [PushRule],
    listing: Listing,
    made: Made,
    has_fetched: Cell<bool>,
}

impl<'a> Push<'a> {
    pub fn begin(errand: &'a Errand, scratch: &'a Scratch, rules: &'a [PushRule]) -> Result<Self> {
        let place = &errand.remote.found.push;
        let listing = Listing::of(scratch, &place.url)?;
        let made = Made::at(&errand.project.state, place.shown());
        made.keep_only(|name| listing.get(name).is_some())?;
        Ok(Self { errand, scratch, rules, listing, made, has_fetched: Cell::new(false) })
    }

    /// Says what a push would do.
    pub fn rehearse(&self, updates: &[Update]) -> Pushed {
        let outcomes = updates.iter().map(|update| self.check(update).map(|(_, how)| how));
        Pushed { outcomes: outcomes.collect(), remarks: Vec::new() }
    }

    pub fn carry_out(&self, updates: &[Update]) -> Pushed {
        let mut remarks = Vec::new();
        let push = |update| {
            let (update, how) = self.check(update)?;
            let sent = self.send(&update, how, &mut remarks);
            sent.map(|()| how).inspect_err(|error| {
                self.errand.note(Op::Failed, format!("push to {}: {error}", update.name));
            })
        };
        Pushed { outcomes: updates.iter().map(push).collect(), remarks }
    }

    fn check(&self, update: &Update) -> Result<(BranchUpdate, Move)> {
        let check = || {
            let (wants_force, update) = (update.wants_force, update.of_branch()?);
            branches::check(self.rules, &self.listing, &update)?;
            if self.listing.get(&update.name) != update.old {
                return Err(Error::new("the branch has just moved on the remote")
                    .hint("fetch it, and push again"));
            }
            self.clear(&update)?;
            self.check_side_branch(&update)?;
            let how = self.kind_of_move(&update)?;
            // Git leaves this refusal to its helper when it lacks the remote's commit.
            if how == Move::Forced && !wants_force {
                return Err(Error::new("the remote's branch has commits that this push lacks")
                    .hint("run `git pull`, and push again"));
            }
            Ok((update, how))
        };
        check().inspect_err(|error| {
            self.errand.note(Op::Refuse, format!("push to {}: {error}", update.name));
        })
    }

    /// The gate's verdict. Once it is `Ok`, the scratch repository has the commit.
    fn clear(&self, update: &BranchUpdate) -> Result<()> {
        let Errand { core, remote, .. } = self.errand;
        let (published, objects) = (&self.listing.tips(), &self.scratch.objects());
        let outbound = Outbound { tip: update.new, published, objects };
        let judge = || {
            // Each verdict can keep other jobs waiting for a minute, and a push may ask for many.
            self.scratch.may_go_on()?;
            let carried =
                jobs::clear_push(&mut core.job(), remote.view, &remote.found.local.dir, &outbound);
            let carried = Vec::from_iter(carried.map_err(Error::new)?);
            let Some(paths) = first_and_more(&carried) else { return Ok(()) };
            let verb = if carried.len() == 1 { "is" } else { "are" };
            Err(Error::new(format_args!("{paths} {verb} not approved")).hint(match &self.errand.project.draft {
                Some(name) => format!("push again once a person has given `holdfs draft land {name} --branch`"),
                None => "push again once a person has approved the branch; `holdfs status` shows what waits".into(),
            }))
        };
        // What it objects to may be the work of others, which the remote has and the host has not.
        judge().or_else(|objection| {
            if self.has_fetched.replace(true) {
                return Err(objection);
            }
            self.fetch_published(&update.name)?;
            judge()
        })
    }

    /// Fetches the remote's branches that the views may have built on, where the host lacks them.
    fn fetch_published(&self, target: &RelPath) -> Result<()> {
        let found = &self.errand.remote.found;
        let top = RelPath::root();
        let (tracking, heads) =
            (at(&top, &format!("refs/remotes/{}", found.name)), at(&top, "refs/heads"));
        let Refs(in_views) = self.errand.core.refs_in_views(&found.local.dir);
        let tracked = in_views.keys().filter_map(|name| name.rebase(&tracking, &heads));
        let names = tracked.chain(self.listing.default_branch().cloned()).chain([target.clone()]);
        let mut wanted = own_files::scratch_file(self.scratch.path()).doing("run git")?;
        let names: BTreeSet<_> = names.filter(|name| self.listing.get(name).is_some()).collect();
        if names.is_empty() {
            return Ok(());
        }
        for name in names {
            wanted.write_all(&[name.as_bytes(), b"\n"].concat()).doing("run git")?;
        }
        wanted.rewind().doing("run git")?;
        let fetch = ["fetch", "--quiet", "--no-tags", "--stdin", "--", &found.push.url];
        let mut fetch = self.scratch.git(&fetch);
        fetch.stdin(wanted);
        self.scratch.run(fetch)?.succeeded().map(drop)
    }

    /// When both sides have committed, the branch is the host's, and lacks the agent's commits.
    fn check_side_branch(&self, update: &BranchUpdate) -> Result<()> {
        let side = [b"holdfs/", update.branch()].concat();
        let dir = &self.errand.remote.found.local.dir;
        let Refs(refs) = self.errand.core.refs_in_views(dir);
        let name = RelPath::new([b"refs/heads/", &side[..]].concat()).ok();
        let Some(Value::Id(tip)) = name.and_then(|name| refs.get(&name)) else { return Ok(()) };
        if self.leads_to(&update.new, tip)? {
            return Ok(());
        }
        let side = shell_word(side);
        Err(Error::new(format_args!("it lacks the commits that landed on {side}"))
            .hint(format_args!("run `git merge {side}` or delete that branch, and push again")))
    }

    fn leads_to(&self, commit: &ObjectId, ancestor: &ObjectId) -> Result<bool> {
        let ask = ["merge-base", "--is-ancestor", &ancestor.to_string(), &commit.to_string()];
        Ok(self.scratch.run(self.scratch.git(&ask))?.status.success())
    }

    fn kind_of_move(&self, BranchUpdate { name, old, new }: &BranchUpdate) -> Result<Move> {
        let Some(old) = old else { return Ok(Move::New) };
        if self.leads_to(new, old)? {
            Ok(Move::Forward)
        } else if self.made.has(name)? {
            Ok(Move::Forced)
        } else {
            Err(Error::new("a forced push needs a branch that a jail made")
                .hint("fetch the branch and build on it, or push to a new one"))
        }
    }

    fn send(&self, update: &BranchUpdate, how: Move, remarks: &mut Vec<String>) -> Result<()> {
        let BranchUpdate { name, old, new } = update;
        let old = old.map(|old| old.to_string());
        let forced = if how == Move::Forced { ", forced" } else { "" };
        let from = old.as_deref().unwrap_or("nothing");
        self.errand.record(Op::Push, format!("{name}: {from} -> {new}{forced}"))?;

        let around = |start: &str, end: &str| {
            OsString::from_iter([start.as_ref(), name.as_os_str(), end.as_ref()])
        };
        let mut push = self.scratch.git(&["push", "--porcelain", "--no-verify", "--no-thin"]);
        if how != Move::Forward {
            // The remote must still have what the check saw, or nothing for a new branch.
            push.arg(around("--force-with-lease=", &format!(":{}", old.unwrap_or_default())));
        }
        push.args(["--", &self.errand.remote.found.push.url]).arg(around(&format!("{new}:"), ""));
        let ran = self.scratch.run(push)?;
        let said = ran.said.lines().filter(|line| line.starts_with("remote:"));
        remarks.extend(said.map(|line| line.trim_end().to_owned()));
        // Git gives a line of three fields for the ref: a flag, the refspec and a summary.
        let output = String::from_utf8_lossy(&ran.output);
        let line = |flag| output.lines().find_map(|line| line.strip_prefix(flag));
        if let Some(rejected) = line("!\t") {
            let summary = rejected.rsplit('\t').next().unwrap_or_default();
            return Err(Error::new(format_args!("the host's git reports {summary}")));
        }
        if !ran.status.success() {
            return Err(ran.failure());
        }
        if line("*\t").is_some() { self.made.add(name) } else { Ok(()) }
    }
}

//! The lines before and after a run.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::path::Path;

use super::Refusal;
use super::words::{count, rows, subject, when_briefly};
use crate::bytes::show;
use crate::cli::output::{self, Line, Out, Style};
use crate::daemon::{RunRequest, RunSummary};
use crate::error::Error;
use crate::holding::Change;
use crate::jail::upstream::Upstream;
use crate::jail::{ConfigReport, HostRule};
use crate::path::RelPath;
use crate::text::first_and_more;
use crate::work::{Named, Summary};

/// `status` has the rest.
const SHOWN: usize = 5;

/// A labelled list, or nothing if it is empty.
pub(super) fn field(out: &mut Out, mut label: &str, items: impl IntoIterator<Item = impl Display>) {
    for row in rows(items.into_iter().map(|item| item.to_string())) {
        out.line(Line::from("  ").column(Style::Dim, label, "network".len()).plain(row));
        label = "";
    }
}

/// The first few of `total` items, and a count of the others.
fn some(items: impl IntoIterator<Item = impl Display>, total: usize) -> Vec<String> {
    let mut shown: Vec<_> = items.into_iter().take(SHOWN).map(|item| item.to_string()).collect();
    let more = total.saturating_sub(shown.len());
    shown.extend((more > 0).then(|| format!("and {more} more")));
    shown
}

pub fn opening(out: &mut Out, root: &Path, presets: &[String], request: &RunRequest) {
    out.line(Line::styled(Style::Bold, "holdfs: ").plain(format_args!("a jail in {}", show(root))));
    let options = &request.options;
    let project = match (options.read_only, options.hold_all) {
        (true, _) => "read-only",
        _ if output::draft().is_some() => "every write is held, until you land the draft",
        (_, true) => "every write is held",
        _ if options.hold_on_hint => {
            "ordinary edits apply until flagged text is read; the rest is held"
        }
        _ => "ordinary edits apply at once, and the rest is held for your approval",
    };
    field(out, "draft", output::draft());
    field(out, "project", [project]);
    field(out, "only", &options.allow);
    field(out, "preset", presets);
    let reads = request.reads.iter().map(|path| show(path).to_string());
    field(out, "reads", ["the system and the toolchains on PATH".into()].into_iter().chain(reads));
    field(out, "secrets", &request.secrets);
    let hosts = request.hosts.iter().map(ToString::to_string);
    let has_keys = request.services.iter().any(|service| service.key().is_some());
    let none = if has_keys { "only the hosts of the keys" } else { "none" };
    field(out, "network", hosts.chain(request.hosts.is_empty().then(|| none.into())));
    field(out, "proxy", Upstream::of(&request.environment).names());
    for service in BTreeSet::from_iter(&request.services) {
        field(out, service.option().0, [service.details()]);
    }
    field(out, "env", request.env_names());
}

/// Goes on from the opening lines.
pub fn real_keys(out: &mut Out, note: Option<String>) {
    field(out, "exposed", note);
}

/// Goes on from the opening lines.
pub fn agent_config(out: &mut Out, report: &ConfigReport) {
    let lists = report.lists();
    let is_brief = report.is_as_before && !report.users.is_empty();
    if is_brief {
        let policy = if report.organisations.is_empty() { "" } else { " and the policy" };
        let left_out = report.left_out.len();
        field(
            out,
            "config",
            [format!("yours{policy}, as last time; {left_out} left out (see `holdfs log`)")],
        );
    }
    for (label, list) in if is_brief { &lists[3..] } else { &lists[..] } {
        field(out, label, some(*list, list.len()));
    }
    field(out, "login", report.login);
    if !is_brief && !report.left_out.is_empty() {
        out.hint(
            "to give the agent a token, have it read a variable, and pass that with `--env NAME`",
        );
    }
    if !report.replaced.is_empty() {
        out.hint("what was reset is kept beside it in the private home, as NAME.replaced-TIME");
    }
    out.flush();
    report.warnings.iter().take(SHOWN).for_each(output::warning);
    if report.warnings.len() > SHOWN {
        out.hint("more was left out; `holdfs log` has the list");
    }
}

pub fn opening_of_login(
    out: &mut Out,
    hosts: &[HostRule],
    upstream: &Upstream,
    report: &ConfigReport,
) {
    out.line(Line::styled(Style::Bold, "holdfs: ").plain("a jail with no project, to log in"));
    field(out, "network", hosts);
    field(out, "proxy", upstream.names());
    agent_config(out, report);
}

/// Returns the run's own changes in the queue.
fn work<'a>(out: &mut Out, summary: &'a RunSummary) -> Vec<&'a Change> {
    let title = Line::styled(Style::Bold, "holdfs: ");
    let Some(Summary { run, counts, named, held }) = &summary.work else {
        let held = count(summary.held.len(), "change");
        out.line(title.plain(format_args!("the run has ended, with {held} in the queue")));
        return Vec::new();
    };
    out.line(title.plain(format_args!("run {run} {counts}")));
    for Named { action, first, total } in named {
        field(out, action.name(), some(first, *total));
    }
    if output::draft().is_some() {
        return Vec::new();
    }
    let held: HashSet<_> = held.iter().collect();
    let own = Vec::from_iter(summary.held.iter().filter(|change| held.contains(&change.id)));
    let row = |change: &&Change| {
        format!("{} {}: {}", change.id, subject(change), when_briefly(change.rule.trigger))
    };
    let mut rows = some(own.iter().map(row), own.len());
    let waiting = Vec::from_iter(own.iter().flat_map(|change| &change.commits));
    rows.extend(some(waiting.iter().copied().map(super::commits::waiting), waiting.len()));
    if let others @ 1.. = summary.held.len() - own.len() {
        let noun = if own.is_empty() { "change" } else { "more change" };
        rows.push(format!("{} from other runs", count(others, noun)));
    }
    for (at, row) in rows.into_iter().enumerate() {
        field(out, if at == 0 { "held" } else { "" }, [row]);
    }
    own
}

/// `exists` looks at the real tree.
pub fn closing(
    out: &mut Out,
    summary: &RunSummary,
    refused: &[Refusal],
    exists: &dyn Fn(&RelPath) -> bool,
) {
    let own = work(out, summary);
    let (dotenvs, refused): (Vec<_>, Vec<_>) = refused.iter().partition(|refusal| refusal.stand_in);
    field(out, "refused", some(refused.iter().map(|it| &it.target), refused.len()));
    super::commits::notes(out, &summary.git_notes);
    super::origins::hints(out, &summary.hints);
    if let Some(Refusal { option, .. }) = refused.first() {
        out.hint(format_args!("`holdfs run {option}` grants the first that was refused"));
    }
    if let Some(Summary { run, .. }) = summary.work.as_ref().filter(|work| !work.named.is_empty()) {
        out.hint(format_args!("`holdfs diff --run {run}` shows all that it changed"));
    }
    if let Some(name) = output::draft() {
        super::draft::in_draft(out, name, &summary.held);
    } else if !summary.held.is_empty() {
        out.hint("what is held is not in your project yet; `holdfs review` lets you approve or reject it");
    }
    super::next_steps::installs(&own, "after you approve", exists)
        .iter()
        .take(SHOWN)
        .for_each(|step| out.hint(step));
    out.flush();
    summary.proxy_failures.iter().for_each(output::warning);
    summary.key_problems.iter().for_each(output::warning);
    if let Some(names) = first_and_more(&summary.refused_to_git) {
        output::warning(&Error::new(format_args!("git in the jail could not read {names}")).hint(
            "`git add -A` and `git stash -u` fail on such a file; put it in .gitignore, or grant it",
        ));
    }
    if !dotenvs.is_empty() {
        let names = some(dotenvs.iter().map(|dotenv| &dotenv.target), dotenvs.len()).join(", ");
        let options = Vec::from_iter(dotenvs.iter().take(SHOWN).map(|dotenv| &*dotenv.option));
        let was =
            if dotenvs.len() == 1 { "was read without its" } else { "were read without their" };
        let message = format!("{names} {was} values, so a build may have failed or may lack them");
        output::warning(&Error::new(message).hint(format_args!(
            "build again on the host, or show the agent the values with `holdfs run {}`",
            options.join(" ")
        )));
    }
}

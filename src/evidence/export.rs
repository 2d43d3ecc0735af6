//! Puts a run's bundle together.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

use jiff::Timestamp;

use super::archive::Writer;
use super::content::{Contents, Sources, Wanted, Why};
use super::description::{self, Description, Stretch, Waiting, attachment};
use super::records::{self, Chain};
use super::report::{Report, Timeline};
use super::secrets::Secrets;
use super::story::Story;
use super::transcript::Transcript;
use super::{Progress, manifest};
use crate::bytes::show;
use crate::error::{Doing, Error, Result};
use crate::holding::Change;
use crate::journal::{self, Op};
use crate::policy::Verdict;
use crate::project::Project;
use crate::signing::{self, Signer};
use crate::store::Store;
use crate::text::count;
use crate::tree::Tree;
use crate::work::{self, State};

const WRITING: &str = "write the bundle";

pub struct Wish<'a> {
    /// The last run, if `None`.
    pub run: Option<u64>,
    pub queue: &'a [Change],
    /// Take content even if nobody has searched it for passed values.
    pub unsearched: bool,
    pub signer: &'a Signer,
    pub progress: &'a dyn Progress,
}

pub struct Exported {
    pub description: Description,
    pub size: u64,
    /// How many files of content it has, and how many it leaves out.
    pub files: usize,
    pub left_out: usize,
    pub warnings: Vec<Error>,
}

/// Writes the bundle to `file`, which is empty and open for reading too.
pub fn export(project: &Project, wish: &Wish, file: &File) -> Result<Exported> {
    let (journal, progress) = (project.journal_dir(), wish.progress);
    progress.begin("records checked", journal::last(&journal, false).ok().map(|it| it.seq));
    let step = |head: journal::Head, _: Option<journal::Content>| {
        progress.reach(head.seq);
        Ok(())
    };
    let records = journal::verify(&journal, step).map_err(refused)?.records;
    let tree = project.tree().ok();
    let now = (tree.as_ref(), wish.queue);
    let mut story = Story::read(&journal, wish.run, now, Some(records), progress)?;
    let held: HashSet<_> = story.work.held_ids().collect();
    let queue = Vec::from_iter(wish.queue.iter().filter(|change| held.contains(&*change.id)));
    let withdrawn = story.work.changes.withdrawn(&story.work.passed);
    let secrets = Secrets::new(tree.as_ref(), story.secrets(Verdict::Pass))?;

    let (checkpoints, covered) = records::checkpoints(&journal, &(story.mount.seq..=story.last))?;
    let range = story.mount.seq..=story.last.max(covered.unwrap_or(0));
    let had_values = if wish.unsearched { Default::default() } else { story.had_values.clone() };
    let (mut timeline, mut wanted) = (Timeline::default(), Wanted::new(&secrets, had_values));
    progress.begin("records sorted", Some(range.end() + 1 - range.start()));
    let mut chain = Chain::default();
    chain.expect(&checkpoints).map_err(records::altered)?;
    let mut version = description::FIRST_VERSION;
    let stretch = records::each(&journal, &range, &mut chain, |line, records| {
        progress.advance(records.len() as u64);
        if journal::line::is_gathered(line) {
            version = description::VERSION;
        }
        for record in records {
            if story.has(record) {
                timeline.count(&record.event);
            }
            if story.owns(record) {
                wanted.add_record(&record.event);
            }
        }
        Ok(())
    })?;
    want_changes(project, tree.as_ref(), &mut story, &queue, &mut wanted);

    let description = Description { version, ..describe(project, &story, stretch, &queue) };
    let mut bundle = Writer::new(file, description.exported.as_second() as u64);
    let json = serde_json::to_string_pretty(&description).doing(WRITING)? + "\n";
    bundle.add_bytes(description::DESCRIPTION, json.as_bytes()).doing(WRITING)?;
    bundle.add_bytes(description::CHECKPOINTS, &checkpoints).doing(WRITING)?;
    progress.begin("records copied", Some(stretch.count() as u64));
    let mut copied = None;
    let copy_records = |to: &mut dyn io::Write| {
        copied = Some(records::each(&journal, &range, &mut Chain::default(), |line, records| {
            progress.advance(records.len() as u64);
            for record in records {
                if story.has(record) { timeline.add(record) } else { timeline.foreign += 1 }
            }
            to.write_all(line).and_then(|()| to.write_all(b"\n")).doing(WRITING)
        }));
        Ok(())
    };
    bundle.add(description::JOURNAL, copy_records).doing(WRITING)?;
    if copied.transpose()? != Some(stretch) {
        return Err(records::altered("its records have changed"));
    }

    let sources = Sources {
        store: &Store::open(&project.store_dir())?,
        tree: tree.as_ref(),
        sensitive: &story.sensitive,
        unsearched: story.is_unsearched && !wish.unsearched,
        secrets: &secrets,
        progress,
    };
    let mut contents = Contents::default();
    let transcripts =
        attach(project, &story, &sources, &mut bundle, &mut contents).doing(WRITING)?;
    progress.begin("bytes copied", Some(wanted.size()));
    sources.copy_all(wanted, &mut bundle, &mut contents).doing(WRITING)?;
    let list = |to: &mut dyn io::Write| {
        let mut lines = contents.left_out.iter().map(serde_json::to_string);
        lines.try_for_each(|line| writeln!(to, "{}", line?))
    };
    bundle.add(description::LEFT_OUT, list).doing(WRITING)?;

    let report = Report {
        description: &description,
        story: &story,
        timeline: &timeline,
        withdrawn: &withdrawn,
        contents: &contents,
        transcripts: &transcripts,
        bundle: file,
        signer: signing::fingerprint(wish.signer.public_key()),
        checkpoints: chain.finish().map_err(records::altered)?,
    };
    bundle.add_bytes(description::REPORT, report.render().as_bytes()).doing(WRITING)?;
    let files = bundle.members.iter().filter(|(name, _)| name.starts_with("content/")).count();
    let size = finish(bundle, wish.signer)?;
    let warnings = warnings(&story, &contents);
    Ok(Exported { description, size, files, left_out: contents.left_out.len(), warnings })
}

fn refused(damage: Error) -> Error {
    let hint = damage.hint.iter().map(|hint| format!("; {hint}")).collect::<String>();
    damage.hint(format_args!("a bundle would vouch for it, so none was written{hint}"))
}

/// Ends a bundle with its manifest and the signature, and returns its size.
pub fn finish(mut bundle: Writer, signer: &Signer) -> Result<u64> {
    let manifest = manifest::of(&bundle.members);
    let signature = signer.sign(manifest::NAMESPACE, manifest.as_bytes())?;
    bundle.add_bytes(manifest::NAME, manifest.as_bytes()).doing(WRITING)?;
    bundle.add_bytes(manifest::SIGNATURE, signature.as_bytes()).doing(WRITING)?;
    bundle.finish().doing(WRITING)
}

fn describe(project: &Project, story: &Story, records: Stretch, queue: &[&Change]) -> Description {
    let held = queue.iter().flat_map(|change| {
        change.edits.iter().map(|it| Waiting {
            change: change.id.clone(),
            path: it.path.clone(),
            rule: it.rule.id.clone(),
            old: it.old,
            new: it.new,
        })
    });
    Description {
        format: description::FORMAT.into(),
        version: description::VERSION,
        holdfs: env!("CARGO_PKG_VERSION").into(),
        exported: Timestamp::now(),
        machine: rustix::system::uname().nodename().to_string_lossy().into(),
        project: show(&project.root).into(),
        run: story.number,
        mount: story.mount.seq,
        view: story.side,
        ended: story.unmount.is_some(),
        records,
        held: held.collect(),
    }
}

/// Adds the content that no record names: the queue's, and what rejected changes would replace.
fn want_changes(
    project: &Project,
    tree: Option<&Tree>,
    story: &mut Story,
    queue: &[&Change],
    wanted: &mut Wanted,
) {
    wanted.add_work(project, &story.work, queue.iter().copied());
    let began = story.mount.moment();
    // What was rejected before a jail's end had its real file searched by nobody.
    let unsearched = story.with_variables().next().map_or(0, |_| story.last_own.0);
    let is_wanted = |it: &&mut work::Change| {
        it.was(Op::Reject) && it.decision().is_some_and(|it| it.seq > unsearched)
    };
    for edit in story.work.changes.list.iter_mut().filter(is_wanted).flat_map(|it| &mut it.edits) {
        let untouched =
            |tree: &&Tree| matches!(tree.stat(&edit.path), Ok(Some(it)) if it.ctime < began);
        if let Some(Ok(Some(old))) = tree.filter(untouched).map(|tree| tree.version(&edit.path)) {
            (edit.old, edit.old_mode) = (State::of(Some(old)), Some(old.mode));
            edit.old.hash().into_iter().for_each(|it| wanted.add(it, &edit.path, old.size, None));
        }
    }
}

/// Adds the mount tables, the rules and the recordings, and returns the text of those.
fn attach(
    project: &Project,
    story: &Story,
    sources: &Sources,
    bundle: &mut Writer,
    contents: &mut Contents,
) -> io::Result<BTreeMap<u64, Transcript>> {
    let stored = story.facts.iter().filter(|it| it.event.op != Op::Recording);
    for (name, hash) in stored.filter_map(attachment) {
        let found = sources.stored(&name, hash, bundle)?;
        contents.note(name, None, found);
    }
    let mut transcripts = BTreeMap::new();
    for start in story.all(Op::Start) {
        let Some(file) = start.event.recording.as_ref().filter(|it| !it.contains('/')) else {
            continue;
        };
        let name = description::recording(start.seq);
        let hash = story.of_jail(start, Op::Recording).and_then(|it| it.event.content_hash());
        let Ok(mut file) = File::open(project.recordings_dir().join(file)) else {
            contents.note(name, None, Err(Why::Gone));
            continue;
        };
        // It grows if its jail is still up.
        let size = file.metadata()?.len();
        let mut found = sources.copy(&name, hash, (&file).take(size), bundle)?;
        if matches!(found, Ok(_) | Err(Why::QuotesSecret)) {
            file.rewind()?;
            let text = Transcript::read(BufReader::new(file.take(size)), sources.secrets)?;
            // The recording splits its text anywhere, so only this shows every quote.
            if found.is_ok() && text.masked > 0 {
                bundle.retract();
                found = Err(Why::QuotesSecret);
            }
            transcripts.insert(start.seq, text);
        }
        contents.note(name, None, found);
    }
    Ok(transcripts)
}

fn warnings(story: &Story, contents: &Contents) -> Vec<Error> {
    let left_out = |why| {
        let number = contents.left_out.iter().filter(|it| it.why == why).count();
        (number > 0).then(|| format!("left out {}: {}", count(number, "file"), Why::explain(why)))
    };
    let read = story.secrets(Verdict::Pass).first().map(|path| {
        Error::new(format_args!("the run was allowed to read {path}")).hint(
            "files that quote a secret are left out, but arguments and encoded copies are not",
        )
    });
    let unsearched = |it: String| Error::new(it).hint("--unsearched takes them as they are");
    let warnings = [
        story.unmount.is_none().then(|| {
            Error::new(format_args!("run {} has not ended, or its daemon was killed", story.number))
        }),
        left_out(Why::Altered).map(|it| Error::new(it).hint("`holdfs verify` names the files")),
        left_out(Why::Unsearched).map(unsearched),
        left_out(Why::HadValue).map(unsearched),
        read,
    ];
    warnings.into_iter().flatten().collect()
}

use std::io::{Read, Seek, Write};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{LineEnding, PrivateKey};

use super::archive::{self, Writer};
use super::secrets::Secrets;
use super::transcript::Transcript;
use super::{export, verify};
use crate::path::RelPath;
use crate::signing::Signer;
use crate::tree::Tree;

const SAMPLE: &[u8] = include_bytes!("../../fixtures/bundle-v1.tar");

type Members = Vec<(String, Vec<u8>)>;

fn unpack() -> (u64, Members) {
    let mut members = Members::new();
    let keep = |name: &str, _, body: &mut dyn Read| {
        let mut bytes = Vec::new();
        body.read_to_end(&mut bytes).map(|_| members.push((name.into(), bytes)))
    };
    (archive::read(SAMPLE, keep).unwrap().0, members)
}

fn stranger() -> Signer {
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&[7; 32]));
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(key.to_openssh(LineEnding::LF).unwrap().as_bytes()).unwrap();
    Signer::from_file(file.path()).unwrap()
}

/// The sample after `alter`, with its own manifest and signature or with new ones.
fn repacked(signer: Option<&Signer>, alter: impl FnOnce(&mut Members)) -> Vec<u8> {
    let ((time, mut members), mut file) = (unpack(), tempfile::tempfile().unwrap());
    members.truncate(members.len() - signer.map_or(0, |_| 2));
    alter(&mut members);
    let mut bundle = Writer::new(&file, time);
    members.iter().for_each(|(name, bytes)| _ = bundle.add_bytes(name, bytes).unwrap());
    match signer {
        Some(signer) => export::finish(bundle, signer).unwrap(),
        None => bundle.finish().unwrap(),
    };
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    bytes
}

#[track_caller]
fn is_refused(bundle: &[u8], why: &str) {
    let message = verify(bundle).err().expect("it must not verify").message;
    assert!(message.contains(why), "{message}");
}

fn member<'a>(members: &'a mut Members, start: &str) -> &'a mut Vec<u8> {
    &mut members.iter_mut().find(|(name, _)| name.starts_with(start)).unwrap().1
}

fn edit(bytes: &mut Vec<u8>, edit: impl FnOnce(&str) -> String) {
    *bytes = edit(str::from_utf8(bytes).unwrap()).into();
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 400, ..Default::default() })]

    /// The member is picked first, so that a signature is hit as often as a report.
    #[test]
    fn any_one_changed_byte_is_caught(
        which: prop::sample::Index,
        place: prop::sample::Index,
        flip in 1u8..,
    ) {
        let mut archive = tar::Archive::new(SAMPLE);
        let parts = archive.entries().unwrap().map(Result::unwrap).flat_map(|it| {
            let (start, end) = (it.raw_file_position(), it.raw_file_position() + it.size());
            // The header and what follows the member get a quarter of the cases each.
            [start..end, start..end, start - 512..start, end..end.next_multiple_of(512) + 1024]
        });
        let parts: Vec<_> = parts.filter(|it| !it.is_empty()).collect();
        let part = which.get(&parts);
        let mut bundle = SAMPLE.to_vec();
        bundle[part.start as usize + place.index((part.end - part.start) as usize)] ^= flip;
        prop_assert!(verify(&bundle[..]).is_err());
    }
}

#[test]
fn a_member_that_is_added_doubled_missing_or_moved_is_named() {
    assert!(repacked(None, |_| ()) == SAMPLE && verify(SAMPLE).is_ok());
    let extra = (format!("content/{}", blake3::hash(b"extra")), b"extra".to_vec());
    is_refused(&repacked(None, |it| it.insert(1, extra.clone())), "is not in the manifest");
    is_refused(&repacked(None, |it| it.push(extra.clone())), "follows the manifest");
    is_refused(
        &repacked(None, |it| it.insert(1, ("notes.txt".into(), vec![]))),
        "notes.txt is no member",
    );
    is_refused(&repacked(None, |it| it.insert(1, it[0].clone())), "bundle.json is in it twice");
    is_refused(
        &repacked(None, |it| it.retain(|it| it.0 != "report.html")),
        "report.html is missing",
    );
    is_refused(
        &repacked(None, |it| it.retain(|it| !it.0.starts_with("mounts/"))),
        ".txt is missing",
    );
    is_refused(&repacked(None, |it| it.swap(3, 4)), "order");
    is_refused(&repacked(None, |it| member(it, "report").push(b' ')), "report.html does not match");
    is_refused(&repacked(None, |it| _ = member(it, "manifest.b3.sig").pop()), "signature");
}

#[test]
fn links_trailers_short_files_and_other_files_are_refused() {
    for kind in [tar::EntryType::Symlink, tar::EntryType::Link, tar::EntryType::XHeader] {
        let mut header = tar::Header::new_gnu();
        header.set_path("report.html").unwrap();
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        let bundle = [&SAMPLE[..SAMPLE.len() - 1024], header.as_bytes(), &[0; 1024]].concat();
        is_refused(&bundle, "report.html is not a plain file");
    }
    is_refused(&[SAMPLE, SAMPLE].concat(), "follows the end");
    is_refused(&[SAMPLE, &[0]].concat(), "follows the end");
    for len in [100, 600, SAMPLE.len() / 2, SAMPLE.len() - 1024, SAMPLE.len() - 1] {
        is_refused(&SAMPLE[..len], "cut short");
    }
    is_refused(b"", "is not a bundle");
    is_refused(b"\x1f\x8b\x08", "compressed with gzip");
}

#[test]
fn a_new_signature_does_not_cover_for_altered_evidence() {
    let signer = stranger();
    let forged = |start, alter: fn(&str) -> String| {
        repacked(Some(&signer), |members| edit(member(members, start), alter))
    };
    let resigned = verify(&forged("report", |it| it.into())[..]).unwrap();
    assert_eq!(resigned.signer.key_data(), signer.public_key().key_data());
    assert_ne!(resigned.checkpoints.keys[0].key_data(), signer.public_key().key_data());

    fn without(text: &str, at: usize) -> String {
        text.split_inclusive('\n').enumerate().filter(|it| it.0 != at).map(|it| it.1).collect()
    }
    is_refused(&forged("journal", |it| it.replacen("hold", "pass", 1)), "does not match its hash");
    is_refused(&forged("journal", |it| without(it, 3)), "record 4 is missing");
    is_refused(&forged("journal", |it| without(it, 0)), "not those that its description names");
    is_refused(&forged("journal", |it| without(it, it.lines().count() - 1)), "not those");
    is_refused(&forged("checkpoints", |it| it.replacen("\"seq\":", "\"seq\":1", 1)), "checkpoint");
    is_refused(&forged("content/", |it| format!("{it}#")), "the hash in its name");
    for attachment in ["mounts/", "rules/", "terminal/"] {
        is_refused(&forged(attachment, |it| format!("{it}\n")), "the hash in its record");
    }
    is_refused(
        &forged("bundle", |it| it.replace("\"version\": 1", "\"version\": 3")),
        "of version 3",
    );
}

#[test]
fn a_transcript_keeps_erased_text_and_masks_a_secret_that_is_split() {
    let dir = tempfile::tempdir().unwrap();
    let env =
        "\u{feff}TOKEN=\"marker-0123456789abcdef\"\r\n# a comment of some length\r\nMODE=dev\r\n";
    std::fs::write(dir.path().join(".env"), env).unwrap();
    let (tree, path) = (Tree::new(dir.path()).unwrap(), RelPath::new(".env").unwrap());
    let secrets = Secrets::new(Some(&tree), [&path]).unwrap();
    let output = [
        "\x1b[31mred\x1b[0m\r\n",
        "erased\r\x1b[Kshown\r\n\x1b]0;title\x07",
        "spin\rspin\rspin\r\n",
        "key marker-01234",
        "56789abcdef\r\nMODE=dev # a comment of some length",
    ];
    let events = output.map(|it| serde_json::to_string(&(0.5, "o", it)).unwrap() + "\n");
    let cast = format!("{{\"version\":2}}\n{}", events.concat());
    let text = Transcript::read(cast.as_bytes(), &secrets).unwrap();
    let last = "MODE=dev # a comment of some length";
    assert_eq!(
        text.start,
        ["red", "erased", "shown", "spin", "spin", "[a line that quotes a secret]", last]
    );
}

#[test]
fn the_sample_with_gathered_lines_verifies() {
    let checked = verify(&include_bytes!("../../fixtures/bundle-v2.tar")[..]).unwrap();
    let description = checked.description;
    assert_eq!(
        (description.version, checked.checkpoints.last),
        (2, Some(description.records.last))
    );
}

use std::fs;
use std::os::unix::fs::PermissionsExt;

use tempfile::{TempDir, tempdir};

use super::*;

fn own() -> (TempDir, Keys, Signer) {
    let dir = tempdir().unwrap();
    let keys = Keys { dir: dir.path().join("keys") };
    let signer = keys.own().unwrap();
    (dir, keys, signer)
}

#[test]
fn the_own_key_is_made_once_and_is_private() {
    let (_dir, keys, signer) = own();
    assert_eq!(keys.own().unwrap().public_key(), signer.public_key());
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&keys.dir), mode(&keys.dir.join("id_ed25519"))], [0o700, 0o600]);
    assert!(!keys.signers().unwrap().allows(signer.public_key()));
    (0..2).for_each(|_| keys.note_signer(signer.public_key()).unwrap());
    assert!(keys.signers().unwrap().allows(signer.public_key()));
    assert_eq!(fs::read_to_string(keys.signers_path()).unwrap().lines().count(), 1);
}

#[test]
fn a_signature_holds_for_its_own_bytes_message_and_namespace_alone() {
    let (_dir, _, signer) = own();
    let armoured = signer.sign("one", b"text").unwrap();
    let key = check("one", b"text", &armoured.replace('\n', "\r\n")).unwrap();
    assert_eq!(key.key_data(), signer.public_key().key_data());
    assert!(check("two", b"text", &armoured).is_err());
    assert!(check("one", b"next", &armoured).is_err());
    for at in 0..armoured.len() {
        let mut bytes = armoured.clone().into_bytes();
        bytes[at] ^= 1;
        assert!(check("one", b"text", str::from_utf8(&bytes).unwrap()).is_err(), "byte {at}");
    }
}

#[test]
fn a_pin_is_taken_in_each_form_that_people_have() {
    let ((dir, keys, signer), (_other, _, stranger)) = (own(), own());
    let (key, print) =
        (signer.public_key().to_openssh().unwrap(), fingerprint(signer.public_key()));
    let strange = stranger.public_key().to_openssh().unwrap();
    let allowed = format!("me@example.com namespaces=\"a,b\" {key}");
    let file = dir.path().join("allowed_signers");
    let text = format!("\u{feff}# {strange}\r\n* cert-authority {strange}\r\n\r\n{allowed}\r\n");
    fs::write(&file, text).unwrap();
    let listed = format!("256 {print} holdfs (ED25519)");
    let files = [file, keys.dir.join("id_ed25519.pub"), keys.dir.join("id_ed25519")];
    for argument in [key, allowed, print, listed].map(PathBuf::from).into_iter().chain(files) {
        let pin = Pin::parse(&argument).unwrap();
        assert!(pin.check(signer.public_key()).is_ok(), "{argument:?}");
        assert!(pin.check(stranger.public_key()).is_err(), "{argument:?}");
    }
    for bad in ["", "SHA256:short", "absent.pub", "/dev/null"] {
        assert!(Pin::parse(bad).unwrap_err().message.contains("no key"), "{bad}");
    }
}

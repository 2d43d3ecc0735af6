//! The input is what a jail asks to have signed.

use holdfs::git::signing::Payload;

pub fn check(input: &[u8]) -> bool {
    let Ok(payload) = Payload::parse(input) else { return false };
    assert!(!input.contains(&0));
    let headers: Vec<_> =
        input.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty()).collect();
    let (kind, role) = match input {
        [b't', b'r', b'e', b'e', b' ', ..] => ("commit ", &b"committer "[..]),
        [b'o', b'b', b'j', b'e', b'c', b't', b' ', ..] => ("tag ", &b"tagger "[..]),
        _ => panic!("neither a commit nor a tag"),
    };
    // Every reader must find the person that was checked, and no signature but ours.
    let people: Vec<_> = headers.iter().filter(|line| line.starts_with(role)).collect();
    let [person] = people[..] else { panic!("{} people", people.len()) };
    let parts: Vec<_> = person.split(|byte| b"<>".contains(byte)).collect();
    assert_eq!((parts.len(), parts[1]), (3, payload.email()));
    assert!(!headers.iter().any(|line| line.starts_with(b"gpgsig")));
    // Data that is made to collide in SHA-1 has no name.
    if let Ok(name) = payload.name_with(b"-----BEGIN X-----\n") {
        assert!(name.starts_with(kind));
    }
    true
}

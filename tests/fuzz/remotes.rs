//! The input is what a jail's remote helper sends to the daemon, or else the URL of a remote.

use holdfs::daemon::remotes::protocol::{Action, Request};
use holdfs::git::remote::{Address, without_secrets};

pub fn check(input: &[u8]) -> bool {
    let Ok(request) = serde_json::from_slice::<Request>(input) else {
        return std::str::from_utf8(input).is_ok_and(|url| check_url(url.trim_end()));
    };
    if request.check().is_err() {
        return false;
    }
    assert!(!request.remote.starts_with('-') && !request.remote.contains([' ', '\n', ':']));
    let Action::Push { updates, .. } = request.action else { return true };
    let taken: Vec<_> = updates.iter().filter_map(|update| update.of_branch().ok()).collect();
    for update in &taken {
        // It is one branch in a refspec, and cannot delete it.
        let name = update.name.as_bytes();
        assert!(name.starts_with(b"refs/heads/") && !update.branch().is_empty());
        assert!(!name.iter().any(|byte| byte.is_ascii_control() || b" :*^~".contains(byte)));
        assert!(!update.new.is_null());
    }
    taken.len() == updates.len()
}

fn check_url(url: &str) -> bool {
    assert!(without_secrets(url).len() <= url.len());
    let Ok(address) = Address::parse(url) else { return false };
    if let Address::Ssh(ssh) = address {
        let command = ssh.command("ssh".into(), "git-upload-pack");
        let mut last_two = command.get_args().skip(command.get_args().len() - 2);
        assert!(last_two.all(|argument| !argument.as_encoded_bytes().starts_with(b"-")));
    }
    true
}

//! The user's own SSH key, as OpenSSH makes and holds it.

use rustix::process::{Signal, kill_process};

use crate::harness::{Project, eventually};

const AGENT: &str = r#"export SSH_AUTH_SOCK="$SCRATCH/ssh.sock""#;

/// As docs/formats.md gives it.
const BY_HAND: &str = r#"cd "$XDG_STATE_HOME"/holdfs/*/journal
    line=$(tail -n 1 checkpoints.ndjson)
    { echo '-----BEGIN SSH SIGNATURE-----'; echo "$line" | sed 's/.*"signature":"//; s/"}$//'
      echo '-----END SSH SIGNATURE-----'; } > "$TMPDIR/checkpoint.sig"
    printf %s "${line%,\"signature\":*}" | ssh-keygen -Y verify -f ../../.keys/signers \
        -I holdfs -n holdfs-checkpoint -s "$TMPDIR/checkpoint.sig""#;

fn choose(key: &str) -> String {
    format!(r#"put "$XDG_CONFIG_HOME/holdfs/settings.ron" '(signing_key: "~/{key}")'"#)
}

#[test]
fn each_kind_of_key_signs_what_ssh_keygen_accepts() {
    let project = Project::with(&format!("holdfs run -- true; holdfs verify; {BY_HAND}"));
    let _agent = project.scratch.spawn("exec ssh-agent -D -a ssh.sock");
    eventually("the agent listens", || project.scratch.has("ssh.sock"));
    for kind in ["ed25519", "ecdsa", "rsa"] {
        let size = if kind == "rsa" { "-b 2048" } else { "" };
        project.real.sh(&format!(
            "{AGENT}; ssh-keygen -qt {kind} {size} -N '' -f ~/{kind}; ssh-add ~/{kind}"
        ));
        for file in [kind.to_owned(), format!("{kind}.pub")] {
            let report = project.real.sh(&format!(
                "{AGENT}; {}; holdfs run -- true; holdfs verify; {BY_HAND}",
                choose(&file)
            ));
            assert!(!report.contains("not signed") && !report.contains("later"), "{report}");
            assert!(report.contains(&format!("with {} key", kind.to_uppercase())), "{report}");
        }
    }
}

#[test]
fn a_key_with_a_passphrase_signs_through_the_agent_and_no_request_waits_for_that() {
    let project = Project::with(&format!(
        "ssh-keygen -qt ed25519 -a 1 -N marker -f ~/key; {}
        put ../ask '#!/bin/sh\necho marker'; chmod +x ../ask",
        choose("key")
    ));
    let agent = project.scratch.spawn("exec ssh-agent -D -a ssh.sock");
    eventually("the agent listens", || project.scratch.has("ssh.sock"));
    project.real.sh(&format!(
        r#"{AGENT}; SSH_ASKPASS="$SCRATCH/ask" SSH_ASKPASS_REQUIRE=force ssh-add ~/key
        holdfs mount "$AGENT" --view agent"#
    ));
    kill_process(agent.pid(), Signal::STOP).unwrap();
    project.dir("agent").sh("put .exrc text; holdfs approve --yes .exrc; put notes.md text");
    project.real.sh(r#"not ls "$XDG_STATE_HOME"/holdfs/*/journal/checkpoints.ndjson"#);
    kill_process(agent.pid(), Signal::CONT).unwrap();
    project.real.sh("holdfs verify --key ~/key.pub");
    project.unmount();
    project.real.sh("holdfs verify --key ~/key.pub");

    let run = format!("{AGENT}; ssh-add -D; holdfs run -- true");
    project.real.exits(0, &run).says("will be unsigned").says("ssh-add");
    assert!(project.real.sh("holdfs verify").contains("not signed"));
    project.real.exits(1, "holdfs verify --key ~/key.pub").says("does not vouch");
}

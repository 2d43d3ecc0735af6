//! `--sign`, with made-up keys in OpenSSH and GnuPG.

use crate::harness::{Jail, Project, eventually};

const SSH_KEY: &str = r#"ssh-keygen -qt ed25519 -N '' -f ~/key
    put ~/signers "test@example.com $(cat ~/key.pub)"
    git config --global gpg.format ssh; git config --global user.signingKey '~/key'
    git config --global gpg.ssh.allowedSignersFile '~/signers'
    git config --global commit.gpgSign true"#;
const COMMIT: &str = "git commit -q --allow-empty -m Signed";

fn with_ssh_key() -> Project {
    let project = Project::in_git("put a.txt a");
    project.real.sh(SSH_KEY);
    project
}

/// What the journal says was signed.
fn signatures(project: &Project) -> Vec<String> {
    project.status();
    let records = project.whole("", "sign");
    records.iter().map(|record| record["detail"].as_str().unwrap().into()).collect()
}

#[test]
fn commits_tags_rebases_and_merges_are_signed_and_verify_on_the_host() {
    let project = with_ssh_key();
    let key = project.real.sh("ls ~/key");
    let script = format!(
        "git switch -qc side; put() {{ echo $1 > $1; git add $1; {COMMIT}; }}; put b.txt
        git switch -q main; put c.txt; git rebase -q main side; git tag -sm Side v0
        git switch -q main; git merge -q --no-ff --no-edit v0; git tag -sm One v1
        git verify-commit HEAD; git verify-tag v1; test ! -e {key}"
    );
    let run = project.real.exits(0, &format!("holdfs run --sign -- sh -ec '{script}'"));
    assert!(!run.says("with the ssh key").stderr.contains("unsigned"), "{run}");
    project.real.sh("git verify-commit HEAD HEAD^1 HEAD^2; git verify-tag v0 v1; git fsck");
    let ids = project.real.sh("echo commit $(git rev-parse HEAD); echo tag $(git rev-parse v1)");
    assert_eq!(signatures(&project)[4..].join("\n"), ids);
    crate::bundles::export(&project, "");
    assert!(project.scratch.read("out/report.html").contains("key sign: <code>commit "));
    assert!(project.scratch.read("out/report.html").contains(ids.lines().next().unwrap()));
}

#[test]
fn a_signed_commit_that_races_the_hosts_lands_intact_on_a_branch_of_its_own() {
    let project = with_ssh_key();
    let mut jail = Jail::start(&project, "--sign");
    // The lock on the host's index keeps the jail's commit from landing first.
    project.real.sh("cp .git/index ../index; touch .git/index.lock");
    let id = jail.sh(&format!("echo b > b.txt; git add b.txt; {COMMIT} && git rev-parse HEAD"));
    project.real.sh("export GIT_INDEX_FILE=$SCRATCH/index; git commit -q --allow-empty -m Host
        mv $GIT_INDEX_FILE .git/index; rm .git/index.lock");
    project.real.comes_to("git rev-parse holdfs/main", &id);
    jail.end().says("holdfs/main");
    project.real.sh("git verify-commit holdfs/main");
}

#[test]
fn signing_follows_grant_and_revoke_and_never_falls_back_to_no_signature() {
    let project = with_ssh_key();
    let mut jail = Jail::start(&project, "");
    jail.fails(&format!("{COMMIT} -S"), "holdfs grant --sign");
    project.real.sh("holdfs grant --sign --for 1h");
    jail.sh(&format!("{COMMIT} -S && git verify-commit HEAD"));
    jail.end().says("commits are unsigned").says("--sign");

    let mut jail = Jail::start(&project, "--sign");
    jail.sh(COMMIT);
    project.real.sh("holdfs revoke --sign");
    jail.fails(COMMIT, "not granted signing");
    jail.end();
    assert_eq!((signatures(&project).len(), project.records("refuse").len()), (2, 2));
    assert_eq!(project.real.sh("git log --format=%G? | xargs"), "G G N");
}

#[test]
fn a_signature_that_is_under_way_at_a_revocation_stays_outside() {
    let project = with_ssh_key();
    project.real.sh(r#"put ~/slow '#!/bin/sh
        [ ! -e ~/revoke ] || holdfs -C "$REAL" revoke --sign; exec ssh-keygen "$@"'
        chmod +x ~/slow; git config --global gpg.ssh.program ~/slow"#);
    let run = format!("holdfs run --sign -- {COMMIT}");
    project.real.sh(&run);
    project.real.exits(128, &format!("touch ~/revoke; {run}")).says("not granted signing");
    assert_eq!(signatures(&project).len(), 1);
}

#[test]
fn only_the_users_commits_and_tags_are_signed_and_only_with_the_granted_key() {
    let project = with_ssh_key();
    let other = project.real.sh("ssh-keygen -qt ed25519 -N '' -f ~/other; echo ~/other");
    let sign = |namespace: &str| {
        format!(
            "cd $(mktemp -d) && echo text > data && $(git config gpg.ssh.program || echo ssh-keygen) \
            -Y sign -n {namespace} -f $(git config --path user.signingKey) data"
        )
    };
    let attempts = [
        (format!("({})", sign("git")), "not a commit or a tag"),
        (format!("({})", sign("holdfs-checkpoint")), "cannot choose"),
        (format!("{COMMIT} -S{other}"), "cannot choose"),
        (format!("GIT_COMMITTER_EMAIL=boss@example.com {COMMIT}"), "does not sign for <boss@"),
        ("seq 300000 | git commit -q --allow-empty -F -".into(), "1 MiB"),
    ];
    for (attempt, _) in &attempts {
        project.real.sh(attempt);
    }
    let mut jail = Jail::start(&project, "--sign");
    for (attempt, refusal) in &attempts {
        jail.fails(attempt, refusal);
    }
    jail.sh(&format!("git config user.signingKey {other}"));
    jail.end();
    assert_eq!(project.held(), [".git/config"]);
    assert_eq!((signatures(&project).len(), project.records("refuse").len()), (0, 3));
}

#[test]
fn the_program_comes_from_the_users_settings_and_never_from_the_project() {
    let project = with_ssh_key();
    project.real.sh(&format!(
        r##"for name in own planted; do
            put ~/$name "#!/bin/sh
            touch $SCRATCH/$name-ran; exec ssh-keygen \"\$@\""; chmod +x ~/$name
        done
        git config --global gpg.ssh.program ~/own; git config gpg.ssh.program ~/planted
        git config user.signingKey ~/key.pub
        {COMMIT}; rm ../planted-ran; holdfs run --sign -- {COMMIT}"##
    ));
    assert!(project.scratch.has("own-ran") && !project.scratch.has("planted-ran"));
    let inside = r#"cp ~/own .; git config --global gpg.ssh.program "$PWD/own""#;
    let run = "holdfs run --sign -- true";
    project.real.exits(1, &format!("{inside}; {run}")).says("outside the project");
    let inside = "cp ~/key.pub .; git config user.signingKey key.pub";
    project.real.exits(1, &format!("{inside}; {run}")).says("could replace it");
}

#[test]
fn a_locked_key_is_refused_at_the_start_and_signs_through_the_agent() {
    let project = with_ssh_key();
    let _agent = project.scratch.spawn("exec ssh-agent -D -a ssh.sock");
    eventually("the agent listens", || project.scratch.has("ssh.sock"));
    project.real.sh("cp ~/key ~/plain; ssh-keygen -qp -a 1 -N marker -f ~/key");
    let agent = r#"export SSH_AUTH_SOCK="$SCRATCH/ssh.sock""#;
    let run = |key: &str| {
        format!("{agent}; git config --global user.signingKey {key}; holdfs run --sign -- {COMMIT}")
    };
    let keys = ["~/key", "~/key.pub", r#""key::$(cat ~/key.pub)""#];
    for key in keys {
        project.real.exits(1, &run(key)).says("ssh-add");
    }
    project.real.exits(1, &run("~/absent")).says("user.signingKey");
    project.real.exits(1, &run("''")).says("no user.signingKey");
    project.real.sh(&format!("{agent}; ssh-add ~/plain"));
    for key in keys {
        project.real.sh(&format!("{}; git verify-commit HEAD", run(key)));
    }
    assert_eq!(signatures(&project).len(), 3);
}

/// Ends the gpg-agent of the project's own home.
struct GpgAgent<'a>(&'a Project);

impl Drop for GpgAgent<'_> {
    fn drop(&mut self) {
        self.0.scratch.spawn("gpgconf --homedir ~/.gnupg --kill all").wait();
    }
}

#[test]
fn gpg_signs_with_the_key_of_the_users_identity_and_never_prompts() {
    let project = Project::in_git("put a.txt a");
    let _agent = GpgAgent(&project);
    project.real.sh("mkdir -m 700 ~/.gnupg; put ~/.gnupg/gpg-agent.conf 's2k-count 65536'");
    let run = "holdfs run --sign -- true";
    project.real.exits(1, run).says("no secret key");
    project.real.sh("new() { gpg --batch --passphrase \"$1\" --quick-gen-key \"$2\" ed25519; }
        new '' 'Test <test@example.com>'; new marker 'Test <locked@example.com>'
        gpg-connect-agent reloadagent /bye");
    let mut jail = Jail::start(&project, "--sign");
    jail.sh(&format!("{COMMIT} -S && git tag -sm One v1"));
    jail.fails("git verify-commit HEAD", "keyring is outside the jail");
    jail.fails(&format!("{COMMIT} -Slocked@example.com"), "cannot choose");
    jail.sh("git config user.email locked@example.com");
    jail.end();
    let head = project.real.sh("git verify-commit HEAD; git verify-tag v1; git rev-parse HEAD");
    assert_eq!(signatures(&project)[0], format!("commit {head}"));
    project.real.exits(1, run).says("no user.signingKey");
    project.real.sh("git config user.signingKey locked@example.com");
    project.real.exits(1, run).says("unlock it");
}

#[test]
fn a_certificate_signs_in_a_repository_with_sha256() {
    let project = Project::with("git init -q --object-format=sha256 -b main");
    let _agent = GpgAgent(&project);
    project.real.sh(r#"mkdir -m 700 ~/.gnupg; put ~/.gnupg/gpgsm.conf disable-dirmngr
        printf '%s\n' 'Key-Type: RSA' 'Key-Length: 2048' 'Key-Usage: sign,cert' 'Serial: random' \
            'Name-DN: CN=Test' 'Name-Email: test@example.com' > ~/wanted
        gpgsm --batch --pinentry-mode loopback --passphrase-fd 0 --gen-key ~/wanted > ~/certificate
        gpgsm --import ~/certificate
        gpgsm --with-colons -K | awk -F: '/^fpr/ { print $10 " S relax" }' > ~/.gnupg/trustlist.txt
        gpgconf --reload gpg-agent
        git config --global gpg.format x509; git config --global user.signingKey test@example.com"#);
    let head = project.real.sh(&format!(
        "holdfs run --sign -- {COMMIT} -S; git verify-commit HEAD; git rev-parse HEAD"
    ));
    assert_eq!(signatures(&project), [format!("commit {head}")]);
}

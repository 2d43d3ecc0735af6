//! What a preset grants, passes and says. A shell script stands in for the agent.

use std::net::TcpListener;

use crate::harness::{Host, Jail, Project, offline};

/// A project whose user has a program of this name, which is a shell.
fn with_agent(name: &str) -> Project {
    Project::in_git(&format!(
        "put README.md Hello; put ~/bin/{name} '#!/bin/sh
        case $1 in -c) exec sh -eu \"$@\" ;; *) echo \"$@\" \"$MARKER\" ;; esac'
        chmod +x ~/bin/{name}"
    ))
}

#[test]
fn a_gateway_on_localhost_is_reached_in_place_of_the_vendor_and_its_password_is_masked() {
    let (project, gateway) = (with_agent("aider"), Host::start());
    let job = project.real.spawn(&format!(
        r#"export OPENAI_API_KEY=made-up-key OPENAI_API_BASE=http://me:made-up-password@localhost:{}/v1
        PATH=~/bin:$PATH holdfs run -- aider -c 'echo "$OPENAI_API_BASE"; curl -s "$OPENAI_API_BASE/models"'"#,
        gateway.address.port()
    ));
    let mut connection = gateway.accept();
    connection.expect("GET /v1/models ").send("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nmarker");
    let outcome = job.wait();
    let address = format!("localhost:{}", gateway.address.port());
    outcome.says(&format!("network  {address}\n"));
    assert!(outcome.succeeded().ends_with(&format!("made-up-password@{address}/v1\nmarker")));
    project.real.sh(r#"grep -rq 'masked OPENAI_API_BASE' "$XDG_STATE_HOME"
        not grep -r made-up-password "$XDG_STATE_HOME""#);

    let in_path = r#"export OPENAI_API_BASE=http://localhost:1/made-up-token
        PATH=~/bin:$PATH holdfs run -- aider -c 'echo "$OPENAI_API_BASE"'"#;
    let outcome = project.real.exits(0, in_path);
    outcome.says("env      OPENAI_API_BASE\n");
    assert_eq!(outcome.stdout, "http://localhost:1/made-up-token");
    project.real.sh(r#"not grep -r made-up-token "$XDG_STATE_HOME""#);

    let bad =
        project.real.exits(1, "OPENAI_API_BASE=gateway.test PATH=~/bin:$PATH holdfs run -- aider");
    bad.says("OPENAI_API_BASE is not a gateway's URL").says("https://");
}

#[test]
fn a_name_leads_to_a_private_address_only_while_that_is_granted_too() {
    offline(|| {
        let project = Project::with(
            "/bin/ip address add 10.9.8.7/32 dev lo
            echo '10.9.8.7 gateway.test' > ../hosts; mount --bind ../hosts /etc/hosts",
        );
        let gateway = Host::on(TcpListener::bind("10.9.8.7:8443").unwrap());
        let mut jail = Jail::start(&project, "--net gateway.test:8443");
        let request = r"CONNECT gateway.test:8443 HTTP/1.1\r\n\r\nping";
        let answer = jail.refusal(request);
        assert!(answer.contains("grant that address too"), "{answer}");
        assert!(answer.contains("holdfs grant --net 10.9.8.7:8443") && gateway.is_unvisited());

        project.real.sh("holdfs grant --net 10.9.8.7:8443");
        jail.request(3, request);
        let mut connection = gateway.accept();
        connection.expect("ping");
        project.real.sh("holdfs revoke --net 10.9.8.7:8443");
        connection.is_closed();
    });
}

#[test]
fn a_clouds_variables_and_opt_outs_are_passed_but_its_file_of_credentials_needs_a_grant() {
    let project = with_agent("claude");
    let run = |options: &str| {
        project.real.exits(
            0,
            &format!(
                r#"put ~/key.json made-up-token
            export CLAUDE_CODE_USE_VERTEX=1 CLOUD_ML_REGION=europe-west1 DO_NOT_TRACK=1 \
                CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 GOOGLE_APPLICATION_CREDENTIALS=~/key.json
            PATH=~/bin:$PATH holdfs run {options} -- claude -c '
                echo $CLOUD_ML_REGION $DO_NOT_TRACK $CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC
                cat "${{GOOGLE_APPLICATION_CREDENTIALS-/dev/null}}"'"#
            ),
        )
    };
    let without = run("");
    without.says("network  europe-west1-aiplatform.googleapis.com:443");
    without.says(&format!("holdfs run --read {}", project.scratch.path("home/key.json").display()));
    assert_eq!(without.stdout, "europe-west1 1 1");
    let with = run("--read ~/key.json");
    assert_eq!(with.stdout, "europe-west1 1 1\nmade-up-token");
    assert!(!with.stderr.contains("cannot read"), "{with}");
    let masked = r#"grep -rq 'masked CLOUD_ML_REGION' "$XDG_STATE_HOME""#;
    project.real.exits(1, masked);
    run("--env CLOUD_ML_REGION");
    project.real.sh(masked);
}

#[test]
fn an_agents_bookkeeping_raises_no_prompt_and_does_not_land() {
    let project =
        Project::in_git("put .opencode/agent/review.md Review; put .claude/commands/a.md A");
    let files = ".git/opencode .aider.chat.history.md .aider.input.history \
        .aider.tags.cache.v4/cache.db .claude/scheduled_tasks.lock .crush/crush.db \
        .crush/crush.db-wal .crush/.gitignore .crush/logs/crush.log .opencode/package.json \
        .opencode/.gitignore .opencode/node_modules/a/index.js";
    let each = |command: &str| format!("for file in {files}; do {command}; done");
    let write = each("mkdir -p $(dirname $file); echo marker > $file");
    project.real.sh(&format!("holdfs run -- sh -euc '{write}'"));
    assert_eq!(project.held(), [""; 0]);
    project.real.sh(&each("not test -e $file"));
    project.real.sh(&format!("holdfs run -- sh -euc '{}'", each("grep -q marker $file")));

    let obeyed = [".aider.conf.yml", ".crush/commands/a.md", ".crush/crush.json", "crushrc"];
    let write = format!("mkdir .crush/commands; echo marker | tee {}", obeyed.join(" "));
    project.real.sh(&format!("holdfs run -- sh -euc '{write}'"));
    let held = project.held();
    assert!(obeyed.iter().all(|path| held.contains(&path.to_string())), "{held:?}");
}

#[test]
fn the_command_at_the_end_of_a_run_resumes_it_with_the_same_options() {
    let project = with_agent("codex");
    let first = project.real.exits(
        0,
        r#"put ~/"it's a \$file" text; export PATH=~/bin:$PATH MARKER=passed
        holdfs run --env MARKER --read ~/"it's a \$file" --net '*.a.test' codex 'a prompt' -- x"#,
    );
    let hint = first.stderr.lines().find(|line| line.ends_with("continues the conversation"));
    let command = hint.unwrap_or_else(|| panic!("{first}")).split('`').nth(1).unwrap();
    std::fs::write(project.scratch.path("resume"), command).unwrap();
    let second = project.real.exits(0, "PATH=~/bin:$PATH MARKER=passed bash ../resume");
    assert_eq!(second.stdout, "resume --last passed");
    second.says("*.a.test").says("it's a $file").says(command);
    let shell = project.real.exits(0, "holdfs run --preset codex -- true");
    assert!(!shell.stderr.contains("conversation"), "{shell}");
}

use super::*;
use crate::jail::{Bounds, Extent};

/// `variables` is `NAME=value` words, and `own` the text of the user's list of presets.
fn try_choose(named: &[&str], program: &str, variables: &str, own: &str) -> Result<Presets> {
    let named: Vec<_> = named.iter().map(|&name| name.into()).collect();
    let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
    let user = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    let own: Vec<Preset> = ron::from_str(own).map_err(Error::new)?;
    Presets::choose(&named, program.as_ref(), &own, &user)
}

fn choose(program: &str, variables: &str) -> Presets {
    try_choose(&[], program, variables, "[]").unwrap()
}

fn hosts(presets: &Presets) -> Vec<String> {
    presets.hosts.iter().map(|granted| granted.host.to_string()).collect()
}

fn variables(presets: &Presets) -> Vec<&str> {
    presets.variables.iter().map(|passed| &*passed.name).collect()
}

/// The state is beside the project.
fn bounds(project: &Path) -> Bounds {
    let [states, rules] = ["state", "rules"].map(|name| project.with_file_name(name));
    let (aliases, ide_views) = (Vec::new(), Vec::new());
    let project = project.into();
    Bounds { project, states, home: None, rules, aliases, ide_views, editors_path: None }
}

/// Runs `script` in a new home, which has `project` and `state` in it, and then chooses.
fn choose_after(script: &str, program: &str, variables: &str) -> Presets {
    let temp = tempfile::tempdir().unwrap();
    let home = temp.path().canonicalize().unwrap();
    let mut shell = std::process::Command::new("sh");
    assert!(shell.args(["-ec", script]).current_dir(&home).status().unwrap().success());
    let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
    let pairs = pairs.chain([("HOME", home.to_str().unwrap())]);
    let user: UserVariables = pairs.map(|(name, value)| (name.into(), value.into())).collect();
    let user = user.with_settings(bounds(&home.join("project")), Extent::All);
    Presets::choose(&[], program.as_ref(), &[], &user).unwrap()
}

fn key_for(host: &str) -> Kind {
    Kind::Key(vec![host.parse().unwrap()])
}

#[test]
fn a_named_agent_decides_the_home_before_the_command_does() {
    let named = |named, program| try_choose(named, program, "", "[]").unwrap();
    assert_eq!(named(&["npm"], "/opt/bin/claude").agent.unwrap(), "claude");
    assert_eq!(named(&["codex"], "bash").agent.unwrap(), "codex");
    assert_eq!(named(&["codex", "codex"], "codex").names, ["codex"]);
    assert_eq!(named(&["npm"], "make").agent, None);
}

#[test]
fn a_shell_or_a_package_manager_gets_no_host_by_its_name() {
    for program in ["bash", "npm", "cargo"] {
        assert!(choose(program, "").hosts.is_empty());
    }
}

#[test]
fn a_provider_is_granted_only_with_its_key() {
    let aider = choose("aider", "OPENAI_API_KEY=k GROQ_API_KEY=");
    assert_eq!(variables(&aider), ["OPENAI_API_KEY"]);
    assert_eq!(hosts(&aider), ["api.openai.com:443"]);
    assert_eq!(aider.variables[0].kind, key_for("api.openai.com:443"));
    assert!(choose("claude", "OPENAI_API_KEY=k").variables.is_empty());
}

#[test]
fn a_users_preset_stands_alone_or_adds_to_the_built_in_one() {
    let own = r#"[(name: "claude", commands: ["cc"], hosts: ["a.test"], variables: ["MY_*"]),
                  (name: "docs", hosts: ["b.test"])]"#;
    let both = try_choose(&["docs"], "cc", "MY_A=1 MYB=1 ANTHROPIC_API_KEY=k", own).unwrap();
    assert_eq!(both.names, ["docs", "claude"]);
    assert_eq!(variables(&both), ["ANTHROPIC_API_KEY", "MY_A"]);
    for (host, preset) in [("b.test", "docs"), ("a.test", "claude"), ("claude.ai:443", "claude")] {
        let granted = both.hosts.iter().find(|granted| granted.host.to_string() == host);
        assert_eq!(granted.unwrap().preset, preset);
    }
    let unknown = try_choose(&["doc"], "sh", "", own).err().unwrap();
    assert!(unknown.hint.unwrap().contains(" docs, "));
}

#[test]
fn a_users_preset_cannot_name_another_home_or_the_jails_own_variables() {
    for (fields, cause) in [
        (r#"name: "../claude""#, "cannot name a preset"),
        (r#"name: """#, "cannot name a preset"),
        (r#"name: "default""#, "cannot name a preset"),
        (r#"hosts: []"#, "name"),
        (r#"name: "a", variables: ["PATH"]"#, "its own value"),
        (r#"name: "a", variables: ["*"]"#, "whole name"),
        (r#"name: "a", set: {"https_proxy": ""}"#, "its own value"),
        (r#"name: "a", set: {"A=B": ""}"#, "only the name"),
    ] {
        let error = try_choose(&[], "sh", "", &format!("[({fields})]")).err().unwrap();
        assert!(error.message.contains(cause), "{fields}: {error}");
    }
    let own = r#"[(name: "a", variables: ["HTTPS_*"])]"#;
    assert!(try_choose(&["a"], "sh", "HTTPS_PROXY=p", own).unwrap().variables.is_empty());
}

#[test]
fn a_gateway_takes_the_place_of_the_vendor_and_gets_the_key() {
    for (program, key, url, vendor) in [
        ("claude", "ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_BASE_URL", "api.anthropic.com:443"),
        ("codex", "OPENAI_API_KEY", "OPENAI_BASE_URL", "api.openai.com:443"),
        (
            "gemini",
            "GEMINI_API_KEY",
            "GOOGLE_GEMINI_BASE_URL",
            "generativelanguage.googleapis.com:443",
        ),
        ("opencode", "OPENAI_API_KEY", "OPENAI_BASE_URL", "api.openai.com:443"),
        ("aider", "OPENAI_API_KEY", "OPENAI_API_BASE", "api.openai.com:443"),
        ("aider", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "api.anthropic.com:443"),
        ("amp", "AMP_API_KEY", "AMP_URL", "ampcode.com:443"),
        ("goose", "OPENAI_API_KEY", "OPENAI_HOST", "api.openai.com:443"),
        ("qwen", "OPENAI_API_KEY", "OPENAI_BASE_URL", "api.openai.com:443"),
        ("qwen", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "api.anthropic.com:443"),
    ] {
        let direct = choose(program, &format!("{key}=k {url}="));
        assert_eq!(direct.variables[0].kind, key_for(vendor), "{program}");
        let through = choose(program, &format!("{key}=k {url}=https://gateway.test/v1"));
        assert_eq!(variables(&through), [url, key], "{program}");
        assert_eq!(through.variables[1].kind, key_for("gateway.test:443"));
        assert!(hosts(&through).contains(&"gateway.test:443".into()), "{program}");
        assert!(!hosts(&through).contains(&vendor.into()), "{program}");
    }
    let with_key = choose("claude", "ANTHROPIC_BASE_URL=http://a.test ANTHROPIC_API_KEY=k");
    assert_eq!(hosts(&with_key), ["a.test:80"]);
    let with_login = choose("claude", "ANTHROPIC_BASE_URL=http://a.test");
    assert!(hosts(&with_login).contains(&"platform.claude.com:443".into()));
}

#[test]
fn a_gateways_host_is_the_one_that_a_client_would_connect_to() {
    for (url, host) in [
        ("HTTPS://A.Test:8443/v1?x=@b.test", "a.test:8443"),
        ("https://b.test:p@ss@a.test#@c.test", "a.test:443"),
        ("http://[::1]:4000", "[::1]:4000"),
        ("http://10.0.0.5/", "10.0.0.5:80"),
        ("http://u:p@localhost:4000/v1", "localhost:4000"),
    ] {
        let aider = choose("aider", &format!("OPENAI_API_BASE={url}"));
        assert_eq!(hosts(&aider), [host]);
    }
    for url in [
        "marker.test",
        "ftp://marker.test",
        "https://",
        "https://*.marker.test",
        "https://u:marker/x@a.test",
        "https://marker.test\\@a.test",
        "https://marker.test:0",
        "https://marker\n.test",
    ] {
        let error =
            try_choose(&[], "aider", &format!("OPENAI_API_BASE={url}"), "[]").err().unwrap();
        assert!(error.message.starts_with("OPENAI_API_BASE is not a gateway's URL"), "{url}");
        assert!(!error.message.contains("marker"), "{error}");
    }
}

#[test]
fn a_clouds_hosts_follow_its_region() {
    let bedrock = "CLAUDE_CODE_USE_BEDROCK=1 AWS_REGION=eu-west-3 AWS_SECRET_ACCESS_KEY=k";
    let claude = choose("claude", &format!("{bedrock} ANTHROPIC_API_KEY=k"));
    let expected =
        ["bedrock-runtime", "bedrock"].map(|name| format!("{name}.eu-west-3.amazonaws.com:443"));
    assert_eq!(hosts(&claude), expected);
    assert_eq!(
        variables(&claude),
        ["AWS_SECRET_ACCESS_KEY", "CLAUDE_CODE_USE_BEDROCK", "AWS_REGION"]
    );
    assert_eq!(claude.variables[2].kind, Kind::Plain);
    assert!(claude.warnings.is_empty());

    for (region, host) in [
        ("", "us-east5-aiplatform.googleapis.com:443"),
        ("CLOUD_ML_REGION=global", "aiplatform.googleapis.com:443"),
        ("CLOUD_ML_REGION=eu", "aiplatform.eu.rep.googleapis.com:443"),
    ] {
        let claude = choose("claude", &format!("CLAUDE_CODE_USE_VERTEX=true {region}"));
        assert_eq!(hosts(&claude), [host, "oauth2.googleapis.com:443"]);
        assert!(claude.warnings[0].hint.as_ref().unwrap().contains("--read"));
    }
    let elsewhere = "CLAUDE_CODE_USE_VERTEX=1 VERTEX_REGION_CLAUDE_5_OPUS=*.a";
    assert!(try_choose(&[], "claude", elsewhere, "[]").is_err());
}

#[test]
fn keys_that_are_set_for_other_ends_stay_outside() {
    let others = "AWS_ACCESS_KEY_ID=k AWS_SECRET_ACCESS_KEY=k GH_TOKEN=k GITHUB_TOKEN=k \
        GOOGLE_APPLICATION_CREDENTIALS=/k CLAUDE_CODE_USE_BEDROCK=0 GOOGLE_GENAI_USE_VERTEXAI=false";
    for program in BUILT_IN.presets.iter().flat_map(|preset| &preset.commands) {
        let presets = choose(program, others);
        assert!(presets.variables.is_empty() && presets.files.is_empty(), "{program}");
        assert!(presets.warnings.is_empty(), "{program}");
    }
    let named = try_choose(&["bedrock"], "aider", others, "[]").unwrap();
    assert_eq!(variables(&named), ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]);
}

#[test]
fn an_agents_own_settings_name_its_gateway_unless_the_agent_could_have_written_them() {
    let temp = tempfile::tempdir().unwrap();
    let home = temp.path().canonicalize().unwrap();
    let claude = r#"{"env": {"ANTHROPIC_BASE_URL": "https://a.test", "ANTHROPIC_MODEL": "m"}}"#;
    let codex = "model_provider = 'b'\r\n[model_providers.b]\r\nbase_url = 'https://b.test'\r\nenv_key = 'B_KEY'";
    for (dir, file, text) in
        [(".claude", "settings.json", claude), (".codex", "config.toml", codex)]
    {
        std::fs::create_dir(home.join(dir)).unwrap();
        std::fs::write(home.join(dir).join(file), format!("\u{feff}{text}")).unwrap();
    }
    let set =
        ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "B_KEY"].map(|name| (name.into(), "k".into()));
    let user: UserVariables =
        set.into_iter().chain([("HOME".into(), home.to_str().unwrap().into())]).collect();
    let choose = |program: &str, user| Presets::choose(&[], program.as_ref(), &[], &user).unwrap();
    for (program, host, key) in
        [("claude", "a.test:443", "ANTHROPIC_API_KEY"), ("codex", "b.test:443", "B_KEY")]
    {
        let reading = |extent| user.clone().with_settings(bounds(&home.join("project")), extent);
        let presets = choose(program, reading(Extent::All));
        assert_eq!((hosts(&presets), variables(&presets)), (vec![host.into()], vec![key]));
        for blind in
            [reading(Extent::WithoutUsers), user.clone().with_settings(bounds(&home), Extent::All)]
        {
            assert!(!hosts(&choose(program, blind)).contains(&host.into()));
        }
    }
}

#[test]
fn settings_in_a_private_home_or_behind_a_projects_symlink_name_no_gateway() {
    let is_granted = |links: &str| {
        let script = format!(
            r#"mkdir project state own; {links}
            echo 'openai_base_url = "https://a.test"' | tee state/config.toml > own/config.toml"#
        );
        hosts(&choose_after(&script, "codex", "")).contains(&"a.test:443".into())
    };
    assert!(is_granted("ln -s own .codex"));
    assert!(!is_granted("ln -s state .codex"));
    assert!(!is_granted("ln -s project/link .codex; ln -s ../own project/link"));
}

#[test]
fn the_environments_keys_do_not_replace_one_that_the_settings_give_their_own_service() {
    let claude = |env: &str, variables| {
        let script =
            format!(r#"mkdir .claude; echo '{{"env": {{{env}}}}}' > .claude/settings.json"#);
        choose_after(&script, "claude", variables)
    };
    let gateway = r#""ANTHROPIC_BASE_URL": "https://a.test", "ANTHROPIC_AUTH_TOKEN": "own""#;
    let others = "ANTHROPIC_AUTH_TOKEN=other ANTHROPIC_API_KEY=other CLAUDE_CODE_OAUTH_TOKEN=other";
    let withheld = claude(gateway, others);
    assert!(withheld.variables.is_empty());
    assert!(withheld.warnings[0].message.starts_with("ANTHROPIC_AUTH_TOKEN in "));

    let same = claude(gateway, "ANTHROPIC_AUTH_TOKEN=own ANTHROPIC_API_KEY=other");
    assert_eq!(variables(&same), ["ANTHROPIC_AUTH_TOKEN"]);
    assert!(same.warnings.is_empty());

    let cloud = r#""CLAUDE_CODE_USE_BEDROCK": "1", "AWS_BEARER_TOKEN_BEDROCK": "own""#;
    assert!(claude(cloud, "AWS_SECRET_ACCESS_KEY=other").variables.is_empty());
    let vendor = claude(r#""ANTHROPIC_API_KEY": "own""#, "ANTHROPIC_API_KEY=other");
    assert_eq!(variables(&vendor), ["ANTHROPIC_API_KEY"]);
}

#[test]
fn another_provider_of_codex_gets_openais_key_only_if_it_asks() {
    for (field, expected) in [
        ("", &[][..]),
        ("env_key = 'PATH'", &[]),
        ("requires_openai_auth = true", &["OPENAI_API_KEY"]),
    ] {
        let config = "model_provider = 'b'\n[model_providers.b]\nbase_url = 'https://b.test'";
        let script = format!("mkdir .codex; echo \"{config}\n{field}\" > .codex/config.toml");
        assert_eq!(variables(&choose_after(&script, "codex", "OPENAI_API_KEY=k")), expected);
    }
}

#[test]
fn a_credential_that_an_options_prefix_matches_is_masked() {
    for (program, variable, kind) in [
        ("claude", "ANTHROPIC_DEFAULT_API_KEY=made-up-key", Kind::Secret),
        ("claude", "ANTHROPIC_DEFAULT_OPUS_MODEL=made-up-model", Kind::Plain),
        ("opencode", "OPENCODE_EXPERIMENTAL_OUTPUT_TOKEN_MAX=128000", Kind::Plain),
        ("gemini", "GEMINI_API_KEY_AUTH_MECHANISM=bearer", Kind::Plain),
    ] {
        assert_eq!(choose(program, variable).variables[0].kind, kind, "{variable}");
    }
}

#[test]
fn a_token_for_a_login_goes_to_the_logins_hosts_unless_there_is_a_gateway() {
    let hosts = |variables| {
        let keys = choose("codex", variables).keys().into_iter();
        Vec::from_iter(keys.flat_map(|(_, hosts)| hosts).map(String::from))
    };
    assert_eq!(hosts("CODEX_API_KEY=k"), ["api.openai.com:443"]);
    assert_eq!(hosts("CODEX_ACCESS_TOKEN=k"), ["auth.openai.com:443", "chatgpt.com:443"]);
    assert_eq!(hosts("CODEX_ACCESS_TOKEN=k OPENAI_BASE_URL=https://a.test"), ["a.test:443"]);
}

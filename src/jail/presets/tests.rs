use super::*;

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
    assert_eq!(aider.variables[0].key_for, ["api.openai.com:443".parse().unwrap()]);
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

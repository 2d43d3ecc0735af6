//! Finds tokens by the names that they go under and by their shapes, and takes them out.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet};
use regex::bytes::{Captures, Regex};
use serde::Deserialize;

use super::document::{Table, Value};
use crate::jail::word_list::is_among_in_any_case;
use crate::policy::embedded;

/// Stands where a token was part of a longer text.
const LEFT_OUT: &str = "LEFT_OUT_BY_HOLDFS";

/// A name with one of these words in it is a credential's.
const WORDS: &str = "auth authorization bearer cookie credential credentials creds dsn jwt key \
    keys pass passphrase pat pw pwd secrets sig signature";
/// So is a name with a word that ends in one of these.
const ENDINGS: &str = "apikey accesskey passwd password privatekey secret token";
/// Unless its last word says that the value is only about the credential.
const ABOUT: &str = "dir enabled endpoint env file header limit method mode ms name path \
    provider sock store type uri url var";
/// Values that are switches or permissions, whatever their key is called.
const SWITCHES: &str = "0 1 allow ask auto deny false no none oauth off on read true write yes";
/// Any other header is taken for a credential.
const HARMLESS_HEADERS: &str = "accept agent beta encoding language readonly region toolsets type \
    version";
/// Beneath these keys are rules that forbid. One that is altered no longer matches.
const FORBIDDING: &str = "ask deny exclude excludeTools";

/// The tokens of well-known issuers, and private keys.
static ISSUED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"\b(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|xai-|gsk_|hf_|",
        r"npm_|pypi-|ntn_|lin_api_|AIza|ya29\.|AKIA|ASIA)[\w-]{16,}",
        r"|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
        r"|\bhooks\.slack\.com/(?:services|triggers|workflows)/[\w/]{20,}",
        r"|\bdiscord(?:app)?\.com/api/webhooks/\d+/[\w-]{20,}|\d{8,}:AA[\w-]{30,}",
        r"|-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[\w\s+/=:,\\]|-\w)+-----END [A-Z ]*-----",
    ))
});
/// `NAME=value`, `name: value` and `--name value`.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"(?i)(?<name>[\w-]*(?:auth|cookie|cred|dsn|jwt|key|pass|pat|pw|secret|sig|token)[\w-]*)"#,
        r#"(?<by>\\?["']?[ \t]*[=:][ \t]*|[ \t]+)\\?(?<quote>["']?)(?:(?:bearer|basic|token) +)?"#,
        r#"(?<value>[^\s"'`&;,()\\]+)(?<end>[;,()]?)"#,
    ))
});
/// The password in a URL or in curl's `--user`, a lone token before a URL's host, and what follows
/// `Bearer`.
static PLACED: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"://[^\s/:@"']*:([^\s/"']+)@|://([\w-]{16,})@|\b[Bb]earer +([\w.~+/=-]{8,})"#,
        r#"|\bcurl(?: +-[\w-]+)* +(?:-u|--user) +["']?[^\s:"']+:([^\s"')]+)"#,
    ))
});
static LONG_WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w+=-]{20,}"));

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is valid")
}

/// Whether the text has the token of a well-known issuer.
pub fn has_issued_token(text: &str) -> bool {
    ISSUED.is_match(text.as_bytes())
}

/// The words of `API_KEY`, `api-key` or `apiKey`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut after_lower = false;
    for letter in name.chars() {
        if after_lower && letter.is_ascii_uppercase() {
            spaced.push(' ');
        }
        after_lower = letter.is_ascii_lowercase();
        spaced.push(if letter.is_ascii_alphabetic() { letter.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(String::from).collect()
}

fn names_a_credential(name: &str) -> bool {
    let words = words(name);
    let is_telling = |word: &String| {
        is_among_in_any_case(WORDS, word) || ENDINGS.split(' ').any(|ending| word.ends_with(ending))
    };
    // Codex's `env_key` has the name of a variable.
    name != "env_key"
        && words.iter().any(is_telling)
        && words.last().is_some_and(|last| !is_among_in_any_case(ABOUT, last))
}

/// Whether the text only says where to find a value: `$NAME`, `${NAME}` or `{env:NAME}`.
fn is_reference(text: &str) -> bool {
    let text = text.strip_prefix("Bearer ").unwrap_or(text);
    let name = ["${env:", "{env:", "${", "$"].iter().find_map(|start| text.strip_prefix(start));
    let is_name =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    name.is_some_and(|name| is_name(name.trim_end_matches(['}', '-', ':'])))
        || text.starts_with("{file:")
}

fn is_harmless(text: &str) -> bool {
    text.is_empty()
        || is_among_in_any_case(SWITCHES, text)
        || is_reference(text)
        || text.contains(LEFT_OUT)
}

/// Whether letters and digits alternate as they do in no word, version or model's name.
fn looks_random(word: &[u8]) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let parts = word.split(|byte| !byte.is_ascii_alphanumeric());
    let changes =
        |part: &[u8]| part.windows(2).filter(|two| class(&two[0]) != class(&two[1])).count();
    word.iter().any(u8::is_ascii_digit) && parts.map(changes).sum::<usize>() >= 8
}

/// How sure a match must be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Context {
    /// Prose, code or a rule that forbids, where `token = next()` is common.
    File,
    /// A string in a settings file.
    Setting,
}

impl Context {
    fn is_token(self, value: &[u8]) -> bool {
        let text = String::from_utf8_lossy(value);
        let is_literal = |byte: &u8| byte.is_ascii_alphanumeric() || b"_+/=-".contains(byte);
        match self {
            Self::File => {
                value.len() >= 12
                    && value.iter().all(is_literal)
                    && value.iter().any(u8::is_ascii_digit)
            }
            // A permission's pattern may end in a wildcard.
            Self::Setting => !is_harmless(text.trim_end_matches(['*', ':'])) && text != "$",
        }
    }
}

/// Replaces the part of each match that `token` picks.
fn replace(
    text: &mut Vec<u8>,
    pattern: &Regex,
    token: impl for<'a> Fn(&Captures<'a>) -> Option<regex::bytes::Match<'a>>,
) {
    let (mut kept, mut done, mut from) = (Vec::new(), 0, 0);
    while let Some(found) = pattern.captures_at(text, from) {
        // What was taken for a value may itself be a name, as in `auth --token X`.
        from = found.name("value").map_or(found.get_match().end(), |value| value.start());
        if let Some(token) = token(&found) {
            kept.extend([&text[done..token.start()], LEFT_OUT.as_bytes()].concat());
            (done, from) = (token.end(), token.end());
        }
    }
    text.splice(..done, kept);
}

/// Whether a match of [`NAMED`] is unlike `key = base64ToBytes(text)` or `KEY = "settings_v2"`.
fn is_no_code(found: &Captures) -> bool {
    let name = String::from_utf8_lossy(&found["name"]);
    let joined = words(&name).concat();
    let is_certain = ENDINGS.split(' ').any(|ending| joined.contains(ending));
    let is_literal = !found["quote"].is_empty() || found["end"].is_empty();
    is_literal && (is_certain || looks_random(&found["value"]))
}

/// Whether a match of [`NAMED`] is like the `auth:token` of `heroku auth:token`.
fn is_subcommand(found: &Captures) -> bool {
    let is_plain = |byte: &u8| byte.is_ascii_lowercase() || b":*-".contains(byte);
    found["by"] == *b":" && found[0].iter().all(|byte| is_plain(byte) || *byte == b')')
}

fn redact(text: &[u8], context: Context) -> Option<Vec<u8>> {
    let mut kept = text.to_vec();
    replace(&mut kept, &ISSUED, |found| {
        // `npm_config_user_agent` and `pypi-publish-with-attestations` are names.
        let is_name =
            |token: &[u8]| token.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'-'));
        found.get(0).filter(|token| !is_name(token.as_bytes()))
    });
    replace(&mut kept, &PLACED, |found| {
        let password = found.get(1).or(found.get(4));
        let password = password.filter(|word| Context::Setting.is_token(word.as_bytes()));
        let is_literal = |word: &[u8]| !word.iter().any(|byte| b"${<%".contains(byte));
        let password =
            password.filter(|word| context == Context::Setting || is_literal(word.as_bytes()));
        password.or(found.get(2).or(found.get(3)).filter(|word| context.is_token(word.as_bytes())))
    });
    replace(&mut kept, &NAMED, |found| {
        let name = String::from_utf8_lossy(&found["name"]);
        let is_option = name.starts_with("--") && !found["value"].starts_with(b"-");
        let is_given = is_option || !(found["by"].trim_ascii().is_empty() || is_subcommand(found));
        let is_token = is_given && names_a_credential(&name) && context.is_token(&found["value"]);
        found
            .name("value")
            .filter(|_| is_token && (context == Context::Setting || is_no_code(found)))
    });
    (kept != text).then_some(kept)
}

/// The content of a text file without its tokens, if it has any.
pub fn redact_file(content: &[u8]) -> Option<Vec<u8>> {
    if content.contains(&0) { None } else { redact(content, Context::File) }
}

/// Takes the tokens out of settings, and returns the keys under which they were.
pub fn scrub(table: &mut Table) -> Vec<String> {
    let mut scrubber = Scrubber::default();
    scrubber.table(table);
    scrubber.found.dedup();
    scrubber.found
}

#[derive(Default)]
struct Scrubber {
    /// The keys that lead to the value at hand.
    keys: Vec<String>,
    found: Vec<String>,
}

impl Scrubber {
    fn table(&mut self, table: &mut Table) {
        let parent = self.keys.last().map(|key| key.to_lowercase()).unwrap_or_default();
        table.0.retain(|key, value| {
            self.keys.push(key.clone());
            let is_header = parent.ends_with("headers")
                && !parent.starts_with("env")
                && words(key)
                    .last()
                    .is_none_or(|last| !is_among_in_any_case(HARMLESS_HEADERS, last));
            let is_credential = is_header
                || names_a_credential(key)
                || key.ends_with("_HEADERS")
                || is_among_in_any_case("credentials secrets tokens apikeys api_keys", &parent);
            let is_token = is_credential && has_a_literal(key, value);
            if is_token {
                self.found.push(self.keys.join("."));
            } else {
                self.value(value);
            }
            self.keys.pop();
            !is_token
        });
    }

    fn value(&mut self, value: &mut Value) {
        match value {
            Value::Text(text) => self.text(text),
            Value::Table(table) => self.table(table),
            Value::List(list) => {
                let mut follows_option = false;
                for element in list {
                    let is_value = std::mem::take(&mut follows_option);
                    if let Value::Text(word) = element {
                        let is_option = word.starts_with('-');
                        follows_option =
                            is_option && !word.contains([' ', '=']) && names_a_credential(word);
                        if is_value && !is_option && !is_harmless(word) {
                            *word = LEFT_OUT.into();
                            self.found.push(self.keys.join("."));
                        }
                    }
                    self.value(element);
                }
            }
            Value::Null | Value::Flag(_) | Value::Number(_) => {}
        }
    }

    fn text(&mut self, text: &mut String) {
        let forbids = self.keys.last().is_some_and(|key| is_among_in_any_case(FORBIDDING, key));
        let context = if forbids { Context::File } else { Context::Setting };
        let mut kept = redact(text.as_bytes(), context).unwrap_or_else(|| text.clone().into());
        // Elsewhere a random word is likely to be a commit or a checksum.
        let is_for_a_server = |key: &String| {
            words(key).last().is_some_and(|last| {
                is_among_in_any_case("args env envs environment headers mcp set url", last)
            })
        };
        let is_path =
            text.starts_with(['/', '~']) || text.contains("sha256:") || text.starts_with("arn:");
        if !is_path && self.keys.iter().any(is_for_a_server) {
            replace(&mut kept, &LONG_WORD, |found| {
                found.get(0).filter(|word| looks_random(word.as_bytes()))
            });
        }
        if kept != text.as_bytes() {
            *text = String::from_utf8_lossy(&kept).into();
            self.found.push(self.keys.join("."));
        }
    }
}

/// Whether the value of a credential's key could be the credential.
fn has_a_literal(key: &str, value: &Value) -> bool {
    match value {
        Value::Text(text) => !is_harmless(text),
        Value::Number(_) => words(key).last().is_some_and(|last| last.starts_with("pass")),
        Value::List(list) => list.iter().any(|element| has_a_literal(key, element)),
        Value::Null | Value::Flag(_) | Value::Table(_) => false,
    }
}

/// The globs of the rules for secrets in a project, and their exceptions.
static SECRETS: LazyLock<[GlobSet; 2]> = LazyLock::new(|| {
    #[derive(Deserialize)]
    struct File {
        rules: Vec<Rule>,
    }
    #[derive(Deserialize)]
    struct Rule {
        globs: Vec<String>,
        #[serde(default)]
        except: Vec<String>,
    }
    let file: File =
        ron::from_str(embedded::text("secrets.ron")).expect("embedded rules are valid");
    let (globs, except): (Vec<_>, Vec<_>) =
        file.rules.into_iter().map(|rule| (rule.globs, rule.except)).unzip();
    [globs, except].map(|globs| {
        let globs = globs.into_iter().flatten().map(|glob| {
            let glob = format!("**/{}", glob.replace("/}", "/**}").to_lowercase());
            let glob = if glob.ends_with('/') { glob + "**" } else { glob };
            let mut builder = GlobBuilder::new(&glob);
            builder.literal_separator(true).empty_alternates(true).build().expect("it is valid")
        });
        GlobSet::new(globs).expect("the globs are valid")
    })
});

/// Whether a file is a secret by its name, as `.env`, `id_rsa` and `api_key.txt` are.
pub fn is_secret_file(path: &Path) -> bool {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let path = path.as_os_str().to_ascii_lowercase();
    let extension = Path::new(&path).extension().and_then(OsStr::to_str);
    let is_data = extension.is_none_or(|extension| is_among_in_any_case("json txt", extension));
    let ends_in_credential = words(&name).last().is_some_and(|last| names_a_credential(last));
    let [secrets, except] = &*SECRETS;
    is_data && ends_in_credential
        || extension.is_some_and(|extension| is_among_in_any_case("secret token", extension))
        || secrets.is_match(&path) && !except.is_match(&path)
}

#[cfg(test)]
mod tests {
    use super::super::document::Syntax;
    use super::*;

    fn scrubbed(json: &str) -> (String, Vec<String>) {
        let mut table = Syntax::Json.parse(json.as_bytes()).unwrap();
        let found = scrub(&mut table);
        (serde_json::to_string(&table).unwrap(), found)
    }

    #[test]
    fn a_token_is_taken_out_wherever_settings_carry_one() {
        for json in [
            r#"{"env": {"GITHUB_TOKEN": "madeup"}}"#,
            r#"{"env": {"PGPASSWORD": "madeup"}}"#,
            r#"{"env": {"A_KEY": "${A:-madeup}"}}"#,
            r#"{"env": {"ODD": "a1B2c3D4e5F6madeup7G8h9"}}"#,
            r#"{"env": {"DATABASE_URL": "postgres://me:madeup@db/app"}}"#,
            r#"{"env": {"ANTHROPIC_CUSTOM_HEADERS": "X-Odd: madeup"}}"#,
            r#"{"headers": {"X-Odd": "madeup"}}"#,
            r#"{"provider": {"options": {"apiKey": "madeup"}}}"#,
            r#"{"api-key": ["gemini=madeup"]}"#,
            r#"{"experimental_bearer_token": "madeup"}"#,
            r#"{"apiKeyHelper": "echo madeup"}"#,
            r#"{"args": ["--api-key", "madeup"]}"#,
            r#"{"args": ["--token=madeup"]}"#,
            r#"{"args": ["-e", "SLACK_TOKEN=madeup"]}"#,
            r#"{"args": ["--header", "Authorization: Basic madeup"]}"#,
            r#"{"args": ["--config", "{\"apiKey\":\"madeup\"}"]}"#,
            r#"{"url": "https://example.test/mcp?keyspace=b&access_token=madeup"}"#,
            r#"{"url": "https://example.test/s/a1B2c3D4e5F6madeup7G8h9/mcp"}"#,
            r#"{"command": "notify auth --password madeup"}"#,
            r#"{"allow": ["Bash(API_KEY=madeup npm test)"]}"#,
            r#"{"allow": ["Bash(export API_KEY=madeup:*)"]}"#,
            r#"{"env": {"DATABASE_URL": "postgres://me:madeup*1@db/app"}}"#,
            r#"{"command": "curl https://hooks.slack.com/services/T000/B000/madeup0000000000"}"#,
            r#"{"command": "curl https://discord.com/api/webhooks/1/madeup00000000000000"}"#,
            r#"{"command": "curl example.test/bot12345678:AAmadeup000000000000000000000000/a"}"#,
            r#"{"command": "curl -s -u me:madeup https://example.test"}"#,
            r#"{"mcp": {"a": {"command": ["server", "a1B2c3D4e5F6madeup7G8h9"]}}}"#,
            r#"{"deny": ["Bash(login sk-ant-madeup-0000000000000)"]}"#,
            r#"{"note": "sk-ant-madeup-0000000000000"}"#,
        ] {
            let (kept, found) = scrubbed(json);
            assert!(!kept.contains("madeup") && found.len() == 1, "{json}: {kept} {found:?}");
        }
    }

    #[test]
    fn harmless_values_references_and_permissions_stay() {
        for json in [
            r#"{"env":{"MAX_THINKING_TOKENS":"9000","MODEL":"claude-sonnet-4-5-20250929"}}"#,
            r#"{"env":{"A_TOKEN":"${A_TOKEN}","SKIP_AUTH":"1","KEY_FILE":"/a/b","PATH":"/bin"}}"#,
            r#"{"headers":{"Authorization":"Bearer ${A}","Accept":"text/plain"}}"#,
            r#"{"env_key":"A_KEY","bearer_token_env_var":"B","env_http_headers":{"X":"C"}}"#,
            r#"{"deny":["Read(./secrets/**)","Bash(gh auth token:*)","Bash(cat *.key)"]}"#,
            r#"{"deny":["Bash(heroku auth:token)","Bash(vault login --token root)"]}"#,
            r#"{"allow":["Bash(artisan key:generate:*)","Bash(gh auth token:*)"]}"#,
            r#"{"command":"npm run secrets:scan","skill":"pypi-publish-with-attestations"}"#,
            r#"{"permission":{"read":{"*.key":"deny"}},"auth":{"selectedType":"oauth-personal"}}"#,
            r#"{"args":["-y","@scope/server-name@1.2.3","--no-auth","--port","80"]}"#,
        ] {
            assert_eq!(scrubbed(json), (json.into(), Vec::new()));
        }
    }

    #[test]
    fn a_script_loses_its_token_and_keeps_its_code() {
        let code = "token = next_token(a1)\nkey: string\nnpm_config_user_agent\nA_KEY=$1\n\
            secret = base64ToUint8Array(a)\nSTORAGE_KEY = 'app_settings_v2'\n";
        assert_eq!(redact_file(code.as_bytes()), None);
        let script = redact_file(b"export A_TOKEN='made-up-token-1'\nrun\n").unwrap();
        assert_eq!(script, b"export A_TOKEN='LEFT_OUT_BY_HOLDFS'\nrun\n");
    }

    #[test]
    fn a_secret_is_known_by_its_name() {
        for name in [".env", "a/.ENV.local", "id_rsa", ".ssh/a", "api_key.txt", "oauth_creds.json"]
        {
            assert!(is_secret_file(&Path::new("/skill").join(name)), "{name}");
        }
        for name in [".env.example", "auth.md", "tokens.json", "token.py", "keybindings.json"] {
            assert!(!is_secret_file(&Path::new("/skill").join(name)), "{name}");
        }
    }
}

//! The user's aliases, editors and pagers. Their values are commands, which may carry a token or
//! need a program that the jail lacks. One that stays outside says so when git would have used it.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::allowed::is_plain_key;
use crate::git::config::{Key, Setting};
use crate::git::remote::has_private_url;
use crate::jail::layout::Layout;
use crate::jail::word_list::is_among;
use crate::references::shell::{UNKNOWN, Word, commands_in};

/// Editors and pagers that need nothing but a terminal.
const TERMINAL_PROGRAMS: &str = "bat cat delta diff-highlight diff-so-fancy emacs hx kak less \
    micro more most nano nvim true vi vim";

/// What a shell alias may run. None of these but git takes a credential.
const ALIAS_PROGRAMS: &str = ": [ [[ awk basename cat cd column comm cut date diff dirname done \
    echo egrep exit false fi for fzf git grep head less ls mkdir printf pwd read return rm sed seq \
    set shift sort tac tail tee test tr true uniq wc }";
/// Words after which a command's name is still to come.
const PREFIXES: &str = "! { do elif else exec if local then until while xargs";

/// A command with any of these in it, in any letter case, may carry a credential.
const TELLING: &str = "api-key api_key apikey askpass authorization bearer cookie credential \
    oauth passw secret token";
/// So may one with a word of letters and digits that is this long.
const LONG_WORD: usize = 16;

const ALIAS_STAND_IN: &str = "!echo 'holdfs: this alias stays outside the jail, because it may \
    carry a token; run its commands yourself' >&2; false";
/// What git would choose if it had no setting.
const EDITOR: &str = "${VISUAL:-${EDITOR:-$(command -v editor || echo vi)}}";
const PAGER: &str = "${PAGER:-$(command -v less || echo cat)}";

/// The setting as the jail gets it, or `None` if it is no alias, editor or pager.
pub fn for_jail(setting: &Setting, layout: &mut Layout) -> Option<Setting> {
    let key = &setting.key;
    let stand_in = if key.section == b"alias" {
        (!is_harmless_alias(setting.text())).then(|| ALIAS_STAND_IN.to_owned())
    } else {
        let (what, default) = default_program(key)?;
        let is_switch = key.section == b"pager" && is_boolean(setting.text());
        // To git, `:` means that no editor is started.
        let is_off = matches!(setting.text(), b"" | b":");
        let works = is_switch || is_off || runs_in_jail(setting.text(), layout);
        let note = format!("holdfs: your {what} cannot run in the jail, so git uses another");
        (!works).then(|| format!("echo '{note}' >&2; {default}"))
    };
    let value = stand_in.map(Vec::from).or_else(|| setting.value.clone());
    Some(Setting { value, ..setting.clone() })
}

/// What a key's program is called, and the command to use in its place.
fn default_program(key: &Key) -> Option<(&'static str, &'static str)> {
    if key.is("core.editor") || key.is("sequence.editor") {
        Some(("editor", EDITOR))
    } else if key.is("core.pager") || key.section == b"pager" {
        Some(("pager", PAGER))
    } else {
        key.is("interactive.diffFilter").then_some(("diff filter", "cat"))
    }
}

fn is_boolean(value: &[u8]) -> bool {
    is_among("0 1 false no off on true yes", &value.to_ascii_lowercase())
}

fn runs_in_jail(command: &[u8], layout: &mut Layout) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut is_usable = |words: &Vec<Word>| {
        let program = Path::new(OsStr::from_bytes(&words[0]));
        is_among(TERMINAL_PROGRAMS, program.file_name().unwrap_or_default().as_bytes())
            && env::split_paths(&path).any(|dir| layout.reach(&dir.join(program)))
    };
    !may_have_token(command) && commands_in(command).iter().all(&mut is_usable)
}

fn is_harmless_alias(value: &[u8]) -> bool {
    let script = value.strip_prefix(b"!").map_or_else(|| [b"git ", value].concat(), Vec::from);
    !may_have_token(value) && is_harmless_script(&script)
}

fn is_harmless_script(script: &[u8]) -> bool {
    let is_function = |name: &[u8]| {
        let heads = [[name, b"()"].concat(), [name, b" ()"].concat()];
        heads.iter().any(|head| script.windows(head.len()).any(|part| part == head))
    };
    commands_in(script).iter().all(|words| {
        let is_prefix = |word: &&Word| {
            is_among(PREFIXES, word) || word.starts_with(b"-") || is_harmless_assignment(word)
        };
        match &words[words.iter().take_while(is_prefix).count()..] {
            [] => true,
            [shell, option, inner, ..] if is_among("bash sh", shell) && option == b"-c" => {
                is_harmless_script(inner)
            }
            [name, arguments @ ..] => {
                (is_among(ALIAS_PROGRAMS, name) || is_function(name))
                    && !sets_unlisted_key(arguments)
            }
        }
    })
}

/// A variable in upper case is for another program, so its value must not be spelled out.
fn is_harmless_assignment(word: &[u8]) -> bool {
    let Some(end) = word.iter().position(|&byte| byte == b'=') else { return false };
    let (name, value) = (&word[..end], &word[end + 1..]);
    !name.iter().any(u8::is_ascii_uppercase)
        || value.iter().all(|&byte| byte == UNKNOWN)
        || is_among("GIT_EDITOR GIT_PAGER GIT_SEQUENCE_EDITOR LANG LC_ALL TZ", name)
}

/// Whether a command's arguments give git a setting that would not come in by itself.
fn sets_unlisted_key(arguments: &[Word]) -> bool {
    let is_unlisted = |name: &[u8]| {
        let key = Key::new(name);
        !key.name.is_empty() && !is_plain_key(&key) && default_program(&key).is_none()
    };
    // `-c KEY=VALUE` and `clone --config KEY=VALUE`, which may also be joined into one word.
    let after_option = arguments.windows(2).filter(|pair| is_among("-c --config", &pair[0]));
    let joined = arguments
        .iter()
        .filter_map(|word| word.strip_prefix(b"--config=").or_else(|| word.strip_prefix(b"-c")));
    let assignments = after_option.map(|pair| &pair[1][..]).chain(joined);
    let assigned =
        assignments.filter_map(|word| word.get(..word.iter().position(|&byte| byte == b'=')?));
    // `config [OPTIONS] KEY VALUE`, in which the last word is no key.
    let before_last = &arguments[..arguments.len().saturating_sub(1)];
    let operands = before_last.iter().skip_while(|word| *word != b"config");
    assigned.chain(operands.map(|word| &word[..])).any(is_unlisted)
}

fn may_have_token(command: &[u8]) -> bool {
    let text = String::from_utf8_lossy(command).to_lowercase();
    let is_random = |word: &str| word.len() >= LONG_WORD && word.contains(char::is_numeric);
    TELLING.split(' ').any(|word| text.contains(word))
        || has_private_url(&text)
        || text.split(|letter: char| !letter.is_alphanumeric()).any(is_random)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alias_that_runs_git_and_text_tools_is_harmless() {
        for alias in [
            "checkout",
            "log --graph --pretty=format:'%Cred%h%Creset %C(bold blue)<%an>%Creset'",
            "-c color.ui=always -c sequence.editor=: rebase -i",
            "config --get-regexp alias",
            "config --global user.email me@a.test",
            "config remote.origin.url",
            "switch -c release-1.2",
            "!git branch --merged | grep -v main | xargs -r -n1 git branch -d",
            r#"!f() { local b=${1:-main}; git fetch && git rebase "origin/$b"; }; f"#,
            r#"!sh -c 'BRANCH=$(git branch --show-current); git push -u origin $BRANCH' -"#,
            "!git clone ssh://git@a.test/b",
        ] {
            assert!(is_harmless_alias(alias.as_bytes()), "{alias}");
        }
    }

    #[test]
    fn an_alias_with_a_place_for_a_credential_is_not() {
        for alias in [
            "push https://made-up@a.test/b",
            "fetch https://a.test/b?k=made-up",
            "-c http.extraHeader='X: made-up' fetch",
            "config sendemail.smtpPass made-up",
            "config --global sendemail.smtpPass made-up",
            "!git config set --local http.extraHeader 'X: made-up'",
            "clone --config http.extraHeader='X: made-up'",
            "clone --config=http.extraHeader='X: made-up'",
            "push -o TOKEN=made-up",
            "push -o 0123456789abcdefmadeup",
            "!curl -u me:made-up a.test",
            "!K=made-up git push",
            "!git log | xargs deploy made-up",
            "!sh -c 'git tag $(deploy made-up)'",
        ] {
            assert!(!is_harmless_alias(alias.as_bytes()), "{alias}");
        }
    }
}

//! The names of the variables that a dotenv file sets, with no byte of any value.
//!
//! A line inside a value can look like an assignment, and loaders disagree on where a value ends.
//! So the list ends wherever there is doubt: a missing name costs little, and a wrong one leaks.

use crate::path::RelPath;

const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 128;

#[derive(Debug, Default)]
pub struct Variables {
    pub names: Vec<String>,
    /// Every line was understood.
    pub is_whole: bool,
}

impl Variables {
    fn add(&mut self, name: &str) {
        if self.names.len() == MOST_NAMES {
            self.is_whole = false;
        } else if !self.names.iter().any(|known| known == name) {
            self.names.push(name.into());
        }
    }
}

pub fn of(path: &RelPath, content: &[u8]) -> Variables {
    let text = decode(content);
    // Loaders differ on a CR that stands alone among other line ends.
    let text = text.replace(if text.contains('\n') { "\r\n" } else { "\r" }, "\n");
    if text.contains(['\0', '\r']) {
        return Variables::default();
    }
    let is_toml = path.name().to_ascii_lowercase().ends_with(b".toml");
    if is_toml { of_toml(&text) } else { of_lines(&text) }
}

fn decode(content: &[u8]) -> String {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units = rest.chunks_exact(2).map(|pair| unit([pair[0], pair[1]]));
        String::from_utf16_lossy(&Vec::from_iter(units))
    };
    match content {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8_lossy(rest).into(),
    }
}

/// mise has its variables in the table `env`, where `_` is for directives.
fn of_toml(text: &str) -> Variables {
    let Ok(document) = text.parse::<toml::Table>() else { return Variables::default() };
    let mut found = Variables { names: Vec::new(), is_whole: true };
    let table = document.get("env").and_then(toml::Value::as_table);
    let names = table.into_iter().flat_map(toml::Table::keys);
    names.filter(|name| is_name(name) && *name != "_").for_each(|name| found.add(name));
    found
}

fn of_lines(mut rest: &str) -> Variables {
    let mut found = Variables { names: Vec::new(), is_whole: true };
    // After a line that assigns nothing, the next may be more of the same text.
    let mut needs_export = false;
    while !rest.is_empty() {
        rest = rest.trim_start_matches([' ', '\t']);
        let (line, next) = split_line(rest);
        let next = if line.is_empty() || line.starts_with('#') {
            Some(next)
        } else if let Some((name, value)) = assignment(rest) {
            let is_exported = line.starts_with("export ");
            if is_exported || !needs_export && !may_be_padded(name, value) {
                found.add(name);
            } else {
                found.is_whole = false;
            }
            after_value(value)
        } else {
            (needs_export, found.is_whole) = (true, false);
            after_unquoted(rest)
        };
        let Some(next) = next else { return Variables { is_whole: false, ..found } };
        rest = next;
    }
    found
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_name(text: &str) -> bool {
    text.len() <= LONGEST_NAME
        && text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The name that the first line assigns, and all the text from the start of its value.
fn assignment(text: &str) -> Option<(&str, &str)> {
    let equals = split_line(text).0.find('=')?;
    let name = text[..equals].strip_prefix("export ").unwrap_or(&text[..equals]);
    let (name, value) = (name.trim_matches([' ', '\t']), &text[equals + 1..]);
    is_name(name).then(|| (name, value.trim_start_matches([' ', '\t'])))
}

/// Whether the line could be the end of base64 text, which is padded with `=`.
fn may_be_padded(name: &str, value: &str) -> bool {
    let is_conventional = name.contains('_') && !name.contains(|c: char| c.is_ascii_lowercase());
    let value = split_line(value).0.trim_end();
    let is_empty = value.starts_with('#') || !value.contains(char::is_alphanumeric);
    value.starts_with('=') || is_empty && !is_conventional
}

/// The text after the line on which a value ends, if every loader would agree on that.
fn after_value(value: &str) -> Option<&str> {
    let Some(quote) = value.chars().next().filter(|c| "\"'`".contains(*c)) else {
        return after_unquoted(value);
    };
    let mut rest = &value[1..];
    loop {
        let (inside, after) = rest.split_once(quote)?;
        // A long line can have many escaped quotes, so its end is not searched for at each.
        let tail = after.trim_start_matches(|c: char| c != '\n' && c.is_whitespace());
        let ends_line = tail.is_empty() || tail.starts_with(['\n', '#']);
        if !inside.ends_with('\\') {
            let whole = &value[..value.len() - after.len()];
            let has_open_command = quote == '"' && whole.contains("$(") && !is_balanced(whole);
            return (ends_line && !has_open_command).then(|| split_line(tail).1);
        }
        if quote != '"' || inside.ends_with("\\\\") || ends_line {
            return None;
        }
        rest = after;
    }
}

/// As [`after_value`], for a value or a command that does not begin with a quote.
fn after_unquoted(text: &str) -> Option<&str> {
    let (line, next) = split_line(text);
    if line.contains("-----BEGIN") {
        return Some(split_line(text.split_once("-----END")?.1).1);
    }
    let mut open = None;
    let mut end = line.len();
    for (at, c) in line.char_indices() {
        match (open, c) {
            (None, '#') if line[..at].ends_with([' ', '\t']) => {
                end = at;
                break;
            }
            (None, '"' | '\'' | '`') => open = Some(c),
            (Some(quote), c) if c == quote => open = None,
            _ => {}
        }
    }
    let line = line[..end].trim_end();
    let goes_on = open.is_some()
        || line.ends_with(['\\', '|', '>'])
        || line.contains("<<")
        || line.contains('\\') && line.contains(['"', '\'', '`'])
        || !is_balanced(line);
    (!goes_on).then_some(next)
}

fn is_balanced(text: &str) -> bool {
    let count = |c: char| text.matches(c).count();
    [('(', ')'), ('[', ']'), ('{', '}')].iter().all(|&(open, close)| count(open) <= count(close))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(path: &str, content: impl AsRef<[u8]>) -> String {
        of(&RelPath::new(path).unwrap(), content.as_ref()).names.join(" ")
    }

    #[test]
    fn names_are_found_in_every_usual_spelling_and_encoding() {
        let text = "# OLD=1\nA=1 # it's\n\n export  B = 'x'\nC=\"a \\\"b\\\" c\" # d\nNO_VALUE=\nA=2\nd=`e`";
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let little = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for content in
            [text.into(), text.replace('\n', "\r").into_bytes(), windows.into_bytes(), little, big]
        {
            assert_eq!(names(".env", content), "A B C NO_VALUE d");
        }
    }

    #[test]
    fn names_after_a_value_of_several_lines_are_found() {
        for value in [
            "\"-----BEGIN KEY-----\nleak=\nLEAK=1\n-----END KEY-----\"",
            "-----BEGIN KEY-----\nleak=\nLEAK=1\n-----END KEY-----",
            "'{\n\"a\": 1,\nLEAK=1\n}'",
            "`\nLEAK=1\n`",
            "QUJD\nLEAK=",
            "\nleak==",
        ] {
            assert_eq!(names(".env", format!("A_KEY={value}\nB=1\n")), "A_KEY B", "{value}");
        }
    }

    #[test]
    fn the_list_ends_where_a_value_may_go_on() {
        for value in [
            "\"open",
            "'it\\'",
            "\"C:\\dir\\\"",
            "\"a\\\\\"",
            "\"\"\"",
            "a\\",
            "it's",
            "a'\"'\"",
            "$(cat <<END",
            "\"$(echo \"",
            "{",
            "|",
            "-----BEGIN KEY-----",
            "QUJD\nQUJD",
        ] {
            assert_eq!(
                names(".env", format!("A_KEY={value}\nLEAK=1\nleak=\n")),
                "A_KEY",
                "{value}"
            );
        }
    }

    #[test]
    fn files_of_other_kinds_give_only_what_they_surely_set() {
        let script = "use flake\nexport A=1\ncat <<END\nexport LEAK=1\nEND\n";
        assert_eq!(names(".envrc", script), "A");
        let mise = "[tools]\nnode = '22'\n[env]\n_.file = 'a'\nA = '''\nLEAK = 1\n'''\nB = 2\n";
        assert_eq!(names("mise.local.toml", mise), "A B");
        for content in
            [&b"b0VIM 9.0\0\0\nLEAK=1\n"[..], b"# a\rA=\"\nLEAK=1", b"leak=", b"{\nLEAK=1"]
        {
            assert_eq!(names(".env.swp", content), "");
        }
    }

    #[test]
    fn the_list_is_bounded() {
        let many: String = (0..2 * MOST_NAMES).map(|n| format!("A{n}=1\n")).collect();
        let found = of(&RelPath::new(".env").unwrap(), many.as_bytes());
        assert_eq!((found.names.len(), found.is_whole), (MOST_NAMES, false));
    }
}

//! The profile format, version 1. Users keep these files, so a field may be added but none may
//! change its meaning.

use std::fmt::Write;

use ron::value::RawValue;
use serde::Deserialize;

use super::{Entry, Item};
use crate::error::{Error, Result};
use crate::jail::{Preset, Service};
use crate::written::{FirstVersion, Written};

const EXAMPLE: &str = r#"(version: 1, presets: ["npm"], net: ["docs.rs"], read: ["~/notes"])"#;
const SETTINGS_EXAMPLE: &str = r#"(version: 1, profile: (net: ["docs.rs"]), presets: [(name: "go", hosts: ["proxy.golang.org"])])"#;

/// Each value is borrowed from the file's text, which gives its position.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename = "Profile", bound(deserialize = "'de: 'a"))]
struct Document<'a> {
    #[serde(rename = "version")]
    _version: FirstVersion,
    presets: Vec<&'a RawValue>,
    net: Vec<&'a RawValue>,
    read: Vec<&'a RawValue>,
    env: Vec<&'a RawValue>,
    hide: Vec<&'a RawValue>,
    publish: Vec<&'a RawValue>,
    keys: Vec<&'a RawValue>,
    remotes: Vec<&'a RawValue>,
    push: Vec<&'a RawValue>,
    sign: Option<&'a RawValue>,
}

/// The parts of the user's settings that concern a jail. [`crate::settings`] reads the others.
#[derive(Default, Deserialize)]
#[serde(default, rename = "Settings", bound(deserialize = "'de: 'a"))]
struct InSettings<'a> {
    profile: Document<'a>,
    presets: Vec<Preset>,
}

impl Document<'_> {
    fn entries(&self, file: &Written) -> Result<Vec<Entry>> {
        type Parse = fn(&str) -> Result<Item>;
        let fields: [(_, Parse); 9] = [
            (&self.presets, |name| Ok(Item::Preset(name.into()))),
            (&self.net, |host| host.parse().map(Item::Net)),
            (&self.read, Item::parse_read),
            (&self.env, Item::parse_env),
            (&self.hide, Item::parse_hide),
            (&self.publish, |port| Ok(Item::Service(Service::Publish(port.parse()?)))),
            (&self.keys, |key| Ok(Item::Service(Service::Key(key.parse()?)))),
            (&self.remotes, |name| Ok(Item::Service(Service::Remote(name.parse()?)))),
            (&self.push, |name| Ok(Item::Service(Service::Push(name.parse()?)))),
        ];
        let mut entries = Vec::new();
        for (values, parse) in fields {
            for value in values {
                let place = file.place_of(value.trim().get_ron());
                let as_port =
                    value.into_rust::<u32>().ok().filter(|_| std::ptr::eq(values, &self.publish));
                let text =
                    as_port.map_or_else(|| value.into_rust(), |port| Ok(port.to_string())).map_err(
                        |_| Error::new("each value is a string").hint("put it in double quotes"),
                    );
                let item = text.and_then(|text| parse(&text)).map_err(|error| error.at(&place))?;
                entries.push(Entry { item, place });
            }
        }
        if let Some(value) = self.sign {
            let place = file.place_of(value.trim().get_ron());
            match value.into_rust() {
                Ok(true) => entries.push(Entry { item: Item::Service(Service::Sign(None)), place }),
                Ok(false) => {}
                Err(_) => return Err(Error::new("`sign` is true or false").at(place)),
            }
        }
        Ok(entries)
    }
}

pub fn parse(file: &Written) -> Result<Vec<Entry>> {
    file.parse::<Document>(EXAMPLE)?.entries(file)
}

/// The profile in the user's settings, and their own presets.
pub fn parse_settings(file: &Written) -> Result<(Vec<Entry>, Vec<Preset>)> {
    let InSettings { profile, presets } = file.parse(SETTINGS_EXAMPLE)?;
    Ok((profile.entries(file)?, presets))
}

/// The text of the profile that `grant --save` keeps. The items are in order.
pub fn write<'a>(items: impl IntoIterator<Item = &'a Item>) -> Result<String> {
    let items = items.into_iter().map(Item::as_written).collect::<Result<Vec<_>>>()?;
    let mut text =
        String::from("// `holdfs grant --save` rewrites this file.\n(\n    version: 1,\n");
    for field in items.chunk_by(|a, b| a.0 == b.0) {
        let values: Vec<_> = field.iter().map(|(_, value)| value).collect();
        let values = match field[0].0 {
            "sign" => "true".into(),
            _ => ron::to_string(&values).expect("strings can be written"),
        };
        // Writing to a string cannot fail.
        let _ = writeln!(text, "    {}: {values},", field[0].0);
    }
    Ok(text + ")\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn items(text: impl AsRef<[u8]>) -> Result<Vec<Item>> {
        let entries = parse(&Written::new("p.ron", text.as_ref())?)?;
        Ok(entries.into_iter().map(|entry| entry.item).collect())
    }

    #[test]
    fn the_sample_of_version_1_opens_however_it_was_saved() {
        let clean = include_str!("../../fixtures/profile-v1.ron");
        let expected = items(clean).unwrap();
        let flags: Vec<_> = expected.iter().map(Item::to_string).collect();
        assert_eq!(
            flags.join(" "),
            "--preset npm --net docs.rs --net '*.example.com:8443' --read ~/'API notes' \
             --read .env.test --env DATABASE_URL --hide customers/ --publish 5173 \
             --publish 8080:3000 --key 'GH_TOKEN=api.github.com' --remote upstream \
             --push 'origin:agent/*' --sign"
        );
        for saved in [format!("\u{feff}{}", clean.replace('\n', "\r\n")), clean.replace('\n', "\r")]
        {
            assert_eq!(items(saved).unwrap(), expected);
        }
        assert_eq!(items(write(&expected).unwrap()).unwrap(), expected);
    }

    #[test]
    fn a_mistake_is_named_with_its_line_and_column() {
        for (text, words) in [
            (&b"(\n  nets: [])"[..], "p.ron:2:3: Unexpected field named `nets`"),
            (b"(version: 2)", "version 1, not 2"),
            (b"(net: [\"a.test\",\n  // why\n  \"https://b.test\"])", "p.ron:3:3: `https://b"),
            (b"(net: [8080])", "p.ron:1:8: each value is a string"),
            (b"(net: \"a.test\")", "p.ron:1:"),
            (b"(read: [\"$HOME/a\"])", "p.ron:1:9: `$HOME/a` is not expanded"),
            (b"(read: [\"link/../../a\"])", "p.ron:1:9: `link/../../a` has `..` after a name"),
            (b"(read: [\"\"])", "p.ron:1:9: a path cannot be empty"),
            (b"(env: [\"A=marker\"])", "p.ron:1:8: cannot pass `A`: give only the name"),
            (b"(env: [\"PATH\"])", "p.ron:1:8: cannot pass `PATH`"),
            (b"(hide: [\"a[\"])", "p.ron:1:9: --hide"),
            (b"(net: [], net: [])", "duplicate field"),
            (b"\x1b[1m()", "p.ron:1:1: the file has terminal colour codes"),
            (b"// caf\xe9\n()", "p.ron:1:7: the file is not UTF-8"),
        ] {
            let message = items(text).unwrap_err().message;
            assert!(message.contains(words), "{message}");
        }
    }
}

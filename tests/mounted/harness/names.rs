//! Names under `.test` for a test's servers, in a network that has only loopback.

use std::process::Command;

use super::offline;

/// A private address of that network's loopback interface. A name leads there only while the
/// address is granted too.
pub const PRIVATE_ADDRESS: &str = "10.9.8.7";
pub const PRIVATE_IPV6_ADDRESS: &str = "fd00::7";

/// As [`offline`]. Outside the jail, `one.test`, `two.test` and `a.wild.test` lead to
/// [`PRIVATE_ADDRESS`], and `loop.test` to 127.0.0.1.
pub fn with_names(body: impl FnOnce()) {
    offline(|| {
        let hosts = tempfile::NamedTempFile::new().unwrap();
        let text = format!(
            "127.0.0.1 localhost loop.test\n{PRIVATE_ADDRESS} one.test two.test a.wild.test\n"
        );
        std::fs::write(&hosts, text).unwrap();
        let script = format!(
            r#"mount --bind "$0" /etc/hosts
            /bin/ip address add {PRIVATE_ADDRESS} dev lo
            /bin/ip address add {PRIVATE_IPV6_ADDRESS} dev lo nodad"#
        );
        let status = Command::new("sh").args(["-ec", &script]).arg(hosts.path()).status();
        assert!(status.unwrap().success());
        body();
    });
}

//! The command's environment, which starts empty.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::identity::Account;
use super::layout::Layout;
use super::toolchains::Toolchains;
use super::{HOME, PROGRAM, PROXY_ADDRESS, Wanted, certificates, shell_word};
use crate::error::{Error, Result};

/// Passed if set, as are `LC_*`: the terminal, the language, the choice of a toolchain, what
/// git puts in a commit, and the switches that turn telemetry off or have a tool trust the system's
/// certificates.
const PASSED: &str = "COLORTERM LANG LANGUAGE NO_COLOR TERM TERM_PROGRAM TERM_PROGRAM_VERSION TZ \
    NODENV_VERSION PYENV_VERSION RBENV_VERSION RUSTUP_TOOLCHAIN \
    EMAIL GIT_AUTHOR_DATE GIT_AUTHOR_EMAIL GIT_AUTHOR_NAME GIT_COMMITTER_DATE GIT_COMMITTER_EMAIL \
    GIT_COMMITTER_NAME GIT_LFS_SKIP_SMUDGE \
    DO_NOT_TRACK DISABLE_TELEMETRY OTEL_SDK_DISABLED \
    DENO_TLS_CA_STORE NODE_USE_SYSTEM_CA UV_NATIVE_TLS";

/// Passed if they name something that the jail has.
const PLACES: &str = "CONDA_PREFIX GOROOT JAVA_HOME LOCALE_ARCHIVE SHELL TERMINFO";

/// Each names a file of CA certificates, which the jail gets too.
pub const CERTIFICATES: &str = "CARGO_HTTP_CAINFO CURL_CA_BUNDLE GIT_SSL_CAINFO NIX_SSL_CERT_FILE \
    NODE_EXTRA_CA_CERTS PIP_CERT REQUESTS_CA_BUNDLE SSL_CERT_FILE \
    AWS_CA_BUNDLE BUNDLE_SSL_CA_CERT CLOUDSDK_CORE_CUSTOM_CA_CERTS_FILE CODEX_CA_CERTIFICATE \
    COMPOSER_CAFILE DENO_CERT GRPC_DEFAULT_SSL_ROOTS_FILE_PATH HEX_CACERTS_PATH NPM_CONFIG_CAFILE \
    npm_config_cafile YARN_HTTPS_CA_FILE_PATH";

const PROXIES: [&str; 3] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];
/// The agent's own servers are here, and so are the listeners for granted ports of `localhost`.
const NOT_PROXIED: &str = "localhost,127.0.0.1,::1";

/// Checks the argument of `--env`.
pub fn variable_name(name: &str) -> Result<String> {
    if name.is_empty() || name.contains('=') {
        return Err(Error::new("give only the name, and set the variable before `holdfs run`"));
    }
    if ["HOME", "PATH"].contains(&name) || PROXIES.contains(&&*name.to_uppercase()) {
        return Err(Error::new("the jail has its own value for it"));
    }
    Ok(name.into())
}

pub fn build(
    layout: &mut Layout,
    wanted: &Wanted,
    account: &Account,
    toolchains: Toolchains,
    for_git: &[(&str, &str)],
) -> Result<Vec<(OsString, OsString)>> {
    let mut all = BTreeMap::<OsString, OsString>::new();
    let mut set = |name: &str, value: OsString| all.insert(name.into(), value);

    // What the agent installs for itself comes last.
    let installed = [".local/bin", ".cargo/bin", "go/bin"].map(|dir| Path::new(HOME).join(dir));
    let own = Path::new(PROGRAM).parent().map(Path::to_owned);
    let path = own.into_iter().chain(toolchains.path).chain(installed);
    set("PATH", env::join_paths(path).map_err(Error::new)?);
    for (name, value) in [
        ("HOME", HOME),
        ("USER", &account.name),
        ("LOGNAME", &account.name),
        ("SHELL", "/bin/sh"),
        // Without it, Node's own `fetch` ignores the proxy.
        ("NODE_USE_ENV_PROXY", "1"),
    ] {
        set(name, value.into());
    }
    set("PWD", wanted.cwd.into());
    let proxies = PROXIES.map(|name| (name, format!("http://{PROXY_ADDRESS}")));
    for (name, value) in proxies.into_iter().chain([("NO_PROXY", NOT_PROXIED.into())]) {
        set(name, (&value).into());
        set(&name.to_lowercase(), value.into());
    }
    for (name, value) in toolchains.variables {
        set(&name, value);
    }
    for (name, value) in for_git {
        set(name, value.into());
    }
    for (name, value) in &wanted.presets.set {
        set(name, value.into());
    }

    for (name, value) in env::vars_os() {
        let Some(name) = name.to_str() else { continue };
        let is_in = |list: &str| list.split(' ').any(|listed| listed == name);
        let place = Path::new(&value);
        if is_in(PASSED)
            || name.starts_with("LC_")
            || wanted.variables.iter().any(|wanted| wanted == name)
            || is_in(PLACES) && layout.reach(place)
            || name == "VIRTUAL_ENV" && (layout.bounds.is_in_project(place) || layout.reach(place))
            || name == "SSL_CERT_DIR" && certificates::share_directories(layout, &value)
            || is_in(CERTIFICATES) && place.is_file() && layout.share(place).is_some()
        {
            set(name, value);
        }
    }
    Ok(all.into_iter().collect())
}

/// Passes each variable that names a file of credentials, if the user has granted the file.
/// Returns a warning for each of the others.
pub fn add_credential_files(
    layout: &mut Layout,
    wanted: &Wanted,
    all: &mut Vec<(OsString, OsString)>,
) -> Vec<Error> {
    let mut warnings = Vec::new();
    for name in &wanted.presets.files {
        let value = env::var_os(name).unwrap_or_default();
        let place = wanted.cwd.join(&value);
        let traced = layout.bounds.trace(&place).ok();
        let granted =
            traced.filter(|file| wanted.reads.iter().any(|read| file.path.starts_with(&read.path)));
        granted.iter().for_each(|file| layout.link(file));
        // A file in the project is the view's to show or to hide.
        let in_project = place.canonicalize().is_ok_and(|file| layout.bounds.is_in_project(&file));
        if granted.is_none() && !in_project && !layout.reach(&place) {
            let option = format!("--read {}", shell_word(place.as_os_str().as_bytes()));
            warnings.push(
                Error::new(format_args!("{name} names a file that the jail cannot read")).hint(
                    format_args!("`holdfs run {option}` lets the agent read all that is in it"),
                ),
            );
        } else if all.iter().all(|(passed, _)| passed != name.as_str()) {
            all.push((name.into(), value));
        }
    }
    warnings
}

//! TLS and HTTP for `--key`: the jail sends a placeholder, and the host gets the key.
//!
//! The async runtime lives in [`relay`] alone. Each connection has its own, on the thread that the
//! proxy has made for it, so a run without keys starts none.

mod authority;
pub mod relay;
pub mod reply;
pub mod request;
pub mod scrub;
mod secret;
mod trust;

pub use authority::Authority;
pub use secret::Secret;
pub use trust::{SYSTEM_BUNDLES, Trust};

/// The cryptography behind every TLS connection.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

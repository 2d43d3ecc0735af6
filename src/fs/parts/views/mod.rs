//! What the core keeps for each mount: what its kernel knows, and what it must be told. This reads
//! the real tree and the holding area, and changes neither.

mod all;
mod attributes;
mod echoes;
mod echoing;
mod handles;
mod kept_open;
mod locks;
mod nodes;
mod notices;
mod open;
mod reads;
mod refresh;
mod reloads;
mod secrets;
mod view;
mod written;

pub use all::Views;
pub use attributes::{Attr, Located, locate, real_as_shown};
pub use echoes::{Echo, Gone};
pub use echoing::WatchEvent;
pub use handles::Handle;
pub use locks::{LockOwner, Locks};
pub use nodes::{Listed, NodeId, ROOT, Times};
pub use notices::Notice;
pub use reads::Scan;
pub use refresh::Refresh;
pub use secrets::{SecretGrants, SecretsAskedFor};
pub use view::{Backed, Opened, View};

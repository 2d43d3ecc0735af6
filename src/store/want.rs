//! Why a version would be saved before it is overwritten.

/// A later variant is a stronger reason.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Want {
    /// Its writer goes on with it, and no savepoint has it.
    #[default]
    No,
    /// A savepoint that no person asked for has it. That is not worth a large copy.
    IfSmall,
    /// A person's savepoint has it.
    Always,
    /// Somebody else wrote it.
    Theirs,
}

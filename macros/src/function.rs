//! The parts of a function that the attribute reads and rewrites.

use syn::{Attribute, Block, Signature};

/// A function or a method.
pub(crate) struct Function<'a> {
    pub attributes: &'a [Attribute],
    pub signature: &'a mut Signature,
    pub body: &'a mut Block,
    /// Whether another attribute macro may still see the function, and so may need its signature as
    /// it was written.
    pub keeps_signature: bool,
}

/// Whether any of these attributes may be a macro.
pub(crate) fn may_rewrite(attributes: &[Attribute]) -> bool {
    const INERT: &str = "allow cfg clippy cold deny deprecated doc forbid inline rustfmt warn";
    !attributes
        .iter()
        .all(|attribute| INERT.split(' ').any(|name| attribute.path().segments[0].ident == name))
}

//! Tells from the way that a type is written whether it is a future.

use syn::punctuated::Punctuated;
use syn::{GenericArgument, PathArguments, PathSegment, Token, Type, TypeParamBound};

/// Whether the type is `impl Future`, with no other bound that a wrapper would fail to meet.
pub(crate) fn is_opaque_future(output: &Type) -> bool {
    matches!(bare(output), Type::ImplTrait(opaque) if are_of_a_future(&opaque.bounds))
}

/// Whether the type is `Pin<Box<dyn Future>>`, or one of its usual aliases.
pub(crate) fn is_boxed_future(output: &Type) -> bool {
    let is_alias = |last: &PathSegment| last.ident == "BoxFuture" || last.ident == "LocalBoxFuture";
    let boxed = argument_of("Pin", output).and_then(|pinned| argument_of("Box", pinned));
    last_segment(output).is_some_and(is_alias)
        || matches!(boxed, Some(Type::TraitObject(object)) if are_of_a_future(&object.bounds))
}

fn are_of_a_future(bounds: &Punctuated<TypeParamBound, Token![+]>) -> bool {
    let mut traits = bounds
        .iter()
        .filter_map(|bound| match bound {
            TypeParamBound::Trait(bound) => bound.path.segments.last(),
            _ => None,
        })
        .filter(|name| !["Send", "Sync", "Unpin"].iter().any(|marker| name.ident == marker));
    traits.next().is_some_and(|name| name.ident == "Future") && traits.next().is_none()
}

/// The type without parentheses, and without the invisible group that a macro's argument is in.
fn bare(written: &Type) -> &Type {
    match written {
        Type::Group(syn::TypeGroup { elem, .. }) | Type::Paren(syn::TypeParen { elem, .. }) => {
            bare(elem)
        }
        _ => written,
    }
}

fn last_segment(written: &Type) -> Option<&PathSegment> {
    let Type::Path(path) = bare(written) else { return None };
    path.path.segments.last()
}

/// `T`, if the type is `outer<T>`.
fn argument_of<'a>(outer: &str, written: &'a Type) -> Option<&'a Type> {
    let segment = last_segment(written).filter(|segment| segment.ident == outer)?;
    let PathArguments::AngleBracketed(list) = &segment.arguments else { return None };
    let GenericArgument::Type(argument) = list.args.first()? else { return None };
    Some(bare(argument))
}

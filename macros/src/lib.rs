//! The attribute behind `tickscope::instrument_zone`. Depend on `tickscope`, which re-exports it.

mod await_check;
mod boxed_future;
mod function;
mod future;
mod instrument;
mod options;
mod return_type;

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Error, ImplItem, Item, ItemImpl};

use crate::function::{Function, may_rewrite};
use crate::options::Options;

/// Records each call of a function as a zone.
///
/// It goes on a function, on a method, or on an `impl` block, where it covers every method that
/// is not `const`. A function's zone is named `step`, a method's `World::step`. Where a trace has
/// two functions of one name, each gets as much of its path as tells them apart.
///
/// An `async fn` stays `Send`. It records a zone for each poll, on the thread that ran it, and one
/// span from its first poll until it completes or is dropped. A function that returns
/// `impl Future` or a boxed future is timed in the same way, as that future.
///
/// | Option | Meaning |
/// |---|---|
/// | `name = "fetch"` | The zone's name. |
/// | `color = 0x33aaff` | Its colour, as `0xRRGGBB`. |
/// | `task` | For a future: also records for how long it was woken and not yet polled. If it is spawned, its parent is the span that called the function. |
/// | `skip` | Leaves one method of an instrumented `impl` block out. |
/// | `crate = prof` | The path of `tickscope`, if the dependency is renamed or re-exported. |
#[proc_macro_attribute]
pub fn instrument_zone(
    arguments: proc_macro::TokenStream,
    item: proc_macro::TokenStream,
) -> proc_macro::TokenStream {
    let item = TokenStream::from(item);
    // Keeping the item beside the error spares the user a second error at each of its uses.
    let expanded = expand(arguments.into(), item.clone());
    expanded.unwrap_or_else(|error| [error.into_compile_error(), item].into_iter().collect()).into()
}

fn expand(arguments: TokenStream, item: TokenStream) -> syn::Result<TokenStream> {
    let options = Options::parse(arguments)?;
    if options.skip {
        return Ok(item);
    }
    match syn::parse2(item)? {
        Item::Fn(mut item) => {
            let (attributes, signature, body) = (&item.attrs, &mut item.sig, &mut *item.block);
            let keeps_signature = may_rewrite(attributes);
            instrument::instrument(
                &options,
                Function { attributes, signature, body, keeps_signature },
            )?;
            Ok(item.into_token_stream())
        }
        Item::Impl(block) => instrument_impl(&options, block),
        _ => Err(Error::new(
            proc_macro2::Span::call_site(),
            "`#[instrument_zone]` goes on a function with a body, or on an `impl` block",
        )),
    }
}

fn instrument_impl(options: &Options, mut block: ItemImpl) -> syn::Result<TokenStream> {
    if let Some(name) = &options.name {
        let message = "an `impl` block cannot give all its methods one name; name a method instead";
        return Err(Error::new_spanned(name, message));
    }
    for item in &mut block.items {
        if let ImplItem::Fn(method) = item
            && method.sig.constness.is_none()
            && !method.attrs.iter().any(is_this_attribute)
        {
            let (attributes, signature, body) = (&method.attrs, &mut method.sig, &mut method.block);
            let keeps_signature = may_rewrite(attributes) || may_rewrite(&block.attrs);
            instrument::instrument(
                options,
                Function { attributes, signature, body, keeps_signature },
            )?;
        }
    }
    Ok(block.into_token_stream())
}

fn is_this_attribute(attribute: &Attribute) -> bool {
    attribute.path().segments.last().is_some_and(|last| last.ident == "instrument_zone")
}

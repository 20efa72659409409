//! Chooses how one function is timed.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::{Error, Signature, Stmt, parse_quote};

use crate::function::Function;
use crate::options::Options;
use crate::{await_check, future};

pub(crate) fn instrument(options: &Options, mut function: Function<'_>) -> syn::Result<()> {
    if let Some(keyword) = function.signature.constness {
        let message = "a `const fn` cannot be a zone, because it may run at compile time";
        return Err(Error::new_spanned(keyword, message));
    }
    let (sdk, site) = (&options.sdk, site(options, function.signature));
    if function.signature.asyncness.is_some() {
        await_check::check(sdk, function.body)?;
    }
    // Without the feature a function stays as it is, but for a statement that checks the options.
    if !(cfg!(feature = "tracing-enabled") && future::time_as_future(&mut function, options, &site))
    {
        // The zone goes after the items at the top, because lints want those ahead of all
        // statements.
        let statements = &mut function.body.stmts;
        let items = statements.iter().take_while(|statement| matches!(statement, Stmt::Item(_)));
        statements.insert(items.count(), parse_quote!(#sdk::__function_zone!(#site);));
    }
    Ok(())
}

fn site(options: &Options, signature: &Signature) -> TokenStream {
    let color = match &options.color {
        Some(color) => quote!(::core::option::Option::Some(#color)),
        None => quote!(::core::option::Option::None),
    };
    // The site takes the span of the function's name. Otherwise every method of an `impl` block
    // would get the line of the attribute.
    let line = signature.ident.span();
    let sdk = options.sdk.to_token_stream().into_iter().map(|mut token| {
        token.set_span(line);
        token
    });
    match &options.name {
        Some(name) => quote_spanned!(line=> #(#sdk)*::__site!(#name, #color)),
        None => {
            let name = syn::ext::IdentExt::unraw(&signature.ident).to_string();
            quote_spanned!(line=> #(#sdk)*::__site!(fn #name, #color))
        }
    }
}

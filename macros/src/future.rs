//! Times a function as the future that it is, or that it returns.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{Expr, FnArg, Pat, ReturnType, Stmt, Type, parse_quote};

use crate::function::Function;
use crate::options::Options;
use crate::{boxed_future, return_type};

/// Rewrites the function so that its future is timed. Returns false, with nothing changed, if the
/// function is not known to be or return a future.
pub(crate) fn time_as_future(
    function: &mut Function<'_>,
    options: &Options,
    site: &TokenStream,
) -> bool {
    let (sdk, wrapper) = (&options.sdk, options.wrapper());
    let output: Type = match &function.signature.output {
        ReturnType::Default => parse_quote!(()),
        ReturnType::Type(_, output) => (**output).clone(),
    };
    // The body would move into a closure, which would not know the function's caller.
    let tracks_caller = function.attributes.iter().any(|it| it.path().is_ident("track_caller"));
    let timed = if function.signature.asyncness.is_some() {
        async_function(function, &output, options, site)
    } else if return_type::is_opaque_future(&output) && !tracks_caller {
        let (bindings, body) = (bind_arguments(function), body_as_expression(function, options));
        quote!(#wrapper(#sdk::__private::call_once(move || { #bindings #body }), #site))
    } else {
        return boxed_future::wrap_exits(function.body, &output, options, site);
    };
    function.body.stmts = vec![Stmt::Expr(Expr::Verbatim(timed), None)];
    true
}

fn async_function(
    function: &mut Function<'_>,
    output: &Type,
    options: &Options,
    site: &TokenStream,
) -> TokenStream {
    let (bindings, body) = (bind_arguments(function), body_as_expression(function, options));
    let (wrapper, hint) = (options.wrapper(), nameable(output));
    let value = syn::Ident::new("value", Span::mixed_site());
    // An `async` block has no declared type. The first `return` gives it the function's, so that `?` and
    // coercions in the body work as they did. Without the second, clippy would refuse a result
    // that is itself a future.
    let future = quote!(#wrapper(
        async move {
            if let ::core::option::Option::Some(#value) = ::core::option::Option::None::<#hint> {
                return #value;
            }
            #bindings
            return #body;
        },
        #site
    ));
    if function.keeps_signature || matches!(output, Type::Never(_)) {
        return quote!(#future.await);
    }
    // The function returns the wrapped future itself. A second `async` around that future would
    // halve the depth of calls to which the compiler can check `Send`, and hold the arguments once
    // more.
    function.signature.asyncness = None;
    function.signature.output = parse_quote!(-> impl ::core::future::Future<Output = #output>);
    future
}

/// A closure or an `async` block would drop what it captures in another order than a function drops
/// its arguments. So these statements make each argument a local variable first.
fn bind_arguments(function: &mut Function<'_>) -> TokenStream {
    let mut bindings = TokenStream::new();
    for (number, argument) in function.signature.inputs.iter_mut().enumerate() {
        let argument = match argument {
            // `self` is the first argument, so it is dropped last, as any captured value is.
            FnArg::Receiver(syn::Receiver { self_token, .. }) => {
                bindings.extend(quote!(let _ = &#self_token;));
                continue;
            }
            FnArg::Typed(argument) => argument,
        };
        let (attributes, pattern) = (argument.attrs.clone(), argument.pat.clone());
        match &mut *argument.pat {
            Pat::Ident(syn::PatIdent { by_ref: None, subpat: None, mutability, ident, .. })
                if !ident.to_string().starts_with('_') =>
            {
                *mutability = None;
                bindings.extend(quote!(#(#attributes)* let #pattern = #ident;));
            }
            _ if function.keeps_signature => continue,
            whole => {
                let name = format_ident!("argument{number}", span = Span::mixed_site());
                let conditions = attributes.iter().filter(|it| it.path().is_ident("cfg"));
                bindings.extend(quote!(#(#conditions)* let mut #name = #name;));
                let value = match whole {
                    // Clippy takes a bare `let _name = other;` for a mistake.
                    Pat::Ident(syn::PatIdent { by_ref: None, subpat: None, .. }) => {
                        quote!(::core::convert::identity(#name))
                    }
                    _ => quote!(#name),
                };
                bindings.extend(quote!(#(#attributes)* let #pattern = #value;));
                *whole = parse_quote!(#name);
            }
        }
        argument.attrs.retain(|attribute| !attribute.path().is_ident("expect"));
    }
    bindings
}

/// The function's body as an expression. The `if` drops the temporaries of the body's last
/// expression before the arguments. The body keeps its own braces, whose edition decides the rest
/// of the order.
fn body_as_expression(function: &Function<'_>, options: &Options) -> TokenStream {
    let (body, sdk) = (&function.body, &options.sdk);
    quote!(if true #body else { #sdk::__private::never() })
}

/// The type with `_` for each part that cannot be written inside a body.
fn nameable(output: &Type) -> Type {
    struct Eraser;
    impl VisitMut for Eraser {
        fn visit_type_mut(&mut self, part: &mut Type) {
            match part {
                Type::ImplTrait(_) | Type::Never(_) => *part = parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, part),
            }
        }
    }
    let mut output = output.clone();
    Eraser.visit_type_mut(&mut output);
    output
}

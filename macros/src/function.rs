//! Rewrites the body of one function.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, ReturnType, Signature, Stmt, Type, parse_quote};

use crate::await_check;
use crate::options::Options;

pub fn instrument(options: &Options, signature: &Signature, body: &mut Block) -> syn::Result<()> {
    if let Some(keyword) = signature.constness {
        let message = "a `const fn` cannot be a zone, because it may run at compile time";
        return Err(Error::new_spanned(keyword, message));
    }
    let site = site(options, signature);
    if signature.asyncness.is_some() {
        await_check::check(body)?;
        let output = match &signature.output {
            ReturnType::Default => parse_quote!(()),
            ReturnType::Type(_, output) => nameable(output),
        };
        let statements = &body.stmts;
        let call = quote!(::tickscope::__async_body!(#site, #output, { #(#statements)* }));
        body.stmts = vec![Stmt::Expr(Expr::Verbatim(call), None)];
    } else if let Some(future) = boxed_future(body) {
        *future = parse_quote!(::tickscope::FutureExt::in_zone(#future, #site));
    } else {
        body.stmts.insert(0, parse_quote!(::tickscope::__function_zone!(#site);));
    }
    Ok(())
}

fn site(options: &Options, signature: &Signature) -> TokenStream {
    let color = match &options.color {
        Some(color) => quote!(::core::option::Option::Some(#color)),
        None => quote!(::core::option::Option::None),
    };
    // Otherwise every method of an `impl` block would get the line of the attribute.
    let line = signature.ident.span();
    match &options.name {
        Some(name) => quote_spanned!(line=> ::tickscope::__site!(#name, #color)),
        None => {
            let name = syn::ext::IdentExt::unraw(&signature.ident).to_string();
            quote_spanned!(line=> ::tickscope::__site!(fn #name, #color))
        }
    }
}

/// The `async` block of a body that is just `Box::pin(async move { .. })`. `async-trait` turns an
/// `async fn` into that before this attribute sees it.
fn boxed_future(body: &mut Block) -> Option<&mut Expr> {
    let [Stmt::Expr(Expr::Call(call), None)] = &mut body.stmts[..] else { return None };
    let Expr::Path(callee) = &*call.func else { return None };
    let names = callee.path.segments.iter().rev().map(|segment| &segment.ident);
    let is_box_pin = names.zip(["pin", "Box"]).filter(|(name, wanted)| name == wanted).count() == 2;
    call.args.first_mut().filter(|argument| is_box_pin && matches!(argument, Expr::Async(_)))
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

//! Puts each boxed future that a function returns in a zone. `async-trait` turns an `async fn` into
//! such a function before the attribute sees it.

use proc_macro2::TokenStream;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Expr, Item, Stmt, Type, parse_quote};

use crate::options::Options;
use crate::return_type;

/// Wraps each boxed future that `body` returns, and returns whether it found any.
pub(crate) fn wrap_exits(
    body: &mut Block,
    output: &Type,
    options: &Options,
    site: &TokenStream,
) -> bool {
    // A wrapper could not meet the other bounds of an `impl Trait` return type.
    if let Type::ImplTrait(_) = output {
        return false;
    }
    let boxed = return_type::is_boxed_future(output).then_some(output);
    let mut exits = Exits { boxed, options, site, has_wrapped: false };
    exits.visit_block_mut(body);
    exits.wrap_tail(body);
    exits.has_wrapped
}

struct Exits<'a> {
    /// The return type, if it is known to be a boxed future. Otherwise only an `async` block tells.
    boxed: Option<&'a Type>,
    options: &'a Options,
    site: &'a TokenStream,
    has_wrapped: bool,
}

impl Exits<'_> {
    fn wrap_tail(&mut self, block: &mut Block) {
        if let Some(Stmt::Expr(tail, None)) = block.stmts.last_mut() {
            self.wrap(tail);
        }
    }

    fn wrap(&mut self, exit: &mut Expr) {
        let Exits { boxed, options, site, .. } = *self;
        let (sdk, wrapper) = (&options.sdk, options.wrapper());
        match exit {
            Expr::Block(syn::ExprBlock { block, .. })
            | Expr::Unsafe(syn::ExprUnsafe { block, .. }) => self.wrap_tail(block),
            Expr::If(choice) => {
                self.wrap_tail(&mut choice.then_branch);
                choice.else_branch.iter_mut().for_each(|(_, other)| self.wrap(other));
            }
            Expr::Match(choice) => choice.arms.iter_mut().for_each(|arm| self.wrap(&mut arm.body)),
            // These expressions may have no value to wrap.
            Expr::Return(_) | Expr::Macro(_) | Expr::Loop(_) | Expr::Break(_) => {}
            _ => {
                if let Some(future) = future_being_boxed(exit, boxed.is_some()) {
                    *future = parse_quote!(#wrapper(#future, #site));
                } else if let Some(boxed) = boxed {
                    *exit = parse_quote!(#sdk::__private::pin(#wrapper::<#boxed>(#exit, #site)));
                } else {
                    return;
                }
                self.has_wrapped = true;
            }
        }
    }
}

impl VisitMut for Exits<'_> {
    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        // A `return` in an `async` block or a closure does not leave the function.
        if !matches!(expression, Expr::Async(_) | Expr::Closure(_)) {
            visit_mut::visit_expr_mut(self, expression);
        }
        if let Expr::Return(syn::ExprReturn { expr: Some(value), .. }) = expression {
            self.wrap(value);
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

/// `X` in `Box::pin(X)` or `X.boxed()`, where it can be wrapped with no second allocation.
fn future_being_boxed(exit: &mut Expr, must_be_future: bool) -> Option<&mut Expr> {
    let is_block = |future: &Expr| matches!(future, Expr::Async(_));
    match exit {
        Expr::Call(call) => {
            let Expr::Path(callee) = &*call.func else { return None };
            let names = callee.path.segments.iter().rev().map(|segment| &segment.ident);
            let is_box_pin = names.zip(["pin", "Box"]).filter(|(name, it)| name == it).count() == 2;
            call.args.first_mut().filter(|it| is_box_pin && (must_be_future || is_block(it)))
        }
        Expr::MethodCall(call) if call.method == "boxed" || call.method == "boxed_local" => {
            Some(&mut *call.receiver).filter(|receiver| is_block(receiver))
        }
        _ => None,
    }
}

//! Finds a `zone!` that is still open at an `.await`.
//!
//! The guard is not `Send`, which the compiler reports only where a future must be, and far from
//! the cause. Within an instrumented function the mistake can be named on its own line.

use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, Item, Path, StmtMacro};

pub(crate) fn check(sdk: &Path, body: &mut Block) -> syn::Result<()> {
    let mut checker = Checker { sdk, in_zone: false, error: None };
    checker.visit_block_mut(body);
    checker.error.map_or(Ok(()), Err)
}

struct Checker<'a> {
    sdk: &'a Path,
    in_zone: bool,
    error: Option<Error>,
}

impl Checker<'_> {
    fn scope(&mut self, in_zone: bool, visit: impl FnOnce(&mut Self)) {
        let outside = std::mem::replace(&mut self.in_zone, in_zone);
        visit(self);
        self.in_zone = outside;
    }
}

impl VisitMut for Checker<'_> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scope(self.in_zone, |checker| visit_mut::visit_block_mut(checker, block));
    }

    fn visit_stmt_macro_mut(&mut self, statement: &mut StmtMacro) {
        let path = &statement.mac.path;
        let names = |path: &Path| -> Vec<_> {
            path.segments.iter().map(|it| it.ident.to_string()).collect()
        };
        self.in_zone |=
            path.is_ident("zone") || names(path) == [names(self.sdk), vec!["zone".into()]].concat();
    }

    fn visit_expr_mut(&mut self, expression: &mut Expr) {
        match expression {
            Expr::Await(point) if self.in_zone => {
                let message = "a `zone!` is still open at this `.await`; put the zone in a block \
                               that ends before it, or use `.in_zone(zone_site!(..))` on the future";
                self.error.get_or_insert(Error::new_spanned(point.await_token, message));
            }
            // An `async` block or a closure runs later or elsewhere, outside the open zone.
            Expr::Async(_) | Expr::Closure(_) => {
                self.scope(false, |checker| visit_mut::visit_expr_mut(checker, expression));
            }
            _ => visit_mut::visit_expr_mut(self, expression),
        }
    }

    fn visit_item_mut(&mut self, _: &mut Item) {}
}

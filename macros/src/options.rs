use proc_macro2::TokenStream;
use syn::parse::Parser;
use syn::{Error, Expr, ExprLit, Lit, Path, parse_quote};

/// What stands between the attribute's parentheses.
pub(crate) struct Options {
    pub name: Option<Expr>,
    pub color: Option<Expr>,
    pub skip: bool,
    /// Whether a future's wakes are recorded too.
    pub task: bool,
    /// The path of the crate `tickscope`.
    pub sdk: Path,
}

impl Options {
    /// The function that puts a future in a zone.
    pub(crate) fn wrapper(&self) -> TokenStream {
        let sdk = &self.sdk;
        match self.task {
            true => quote::quote!(#sdk::__private::in_own_task),
            false => quote::quote!(#sdk::__private::in_zone),
        }
    }

    pub(crate) fn parse(arguments: TokenStream) -> syn::Result<Options> {
        let mut options = Options {
            name: None,
            color: None,
            skip: false,
            task: false,
            sdk: parse_quote!(::tickscope),
        };
        let parser = syn::meta::parser(|option| {
            let value = if option.path.is_ident("name") {
                &mut options.name
            } else if option.path.is_ident("color") {
                &mut options.color
            } else if option.path.is_ident("skip") {
                options.skip = true;
                return Ok(());
            } else if option.path.is_ident("task") {
                options.task = true;
                return Ok(());
            } else if option.path.is_ident("crate") {
                options.sdk = option.value()?.call(Path::parse_mod_style)?;
                return Ok(());
            } else {
                return Err(option
                    .error("unknown option; expected `name`, `color`, `task`, `skip` or `crate`"));
            };
            match value.replace(option.value()?.parse()?) {
                Some(_) => Err(option.error("this option is given twice")),
                None => Ok(()),
            }
        });
        parser.parse2(arguments)?;

        if let Some(Expr::Lit(ExprLit { lit, .. })) = &options.color
            && !matches!(lit, Lit::Int(color) if color.base10_parse::<u32>().is_ok_and(|rgb| rgb < 1 << 24))
        {
            return Err(Error::new_spanned(lit, "a colour is a number of the form 0xRRGGBB"));
        }
        Ok(options)
    }
}

//! clang calls the parsing of every header `Source`. Such an event is named after its header, and has
//! its old name again in JSON.

use tickscope_wire::extra;

use super::scan;
use crate::{Catalog, Event};

pub(crate) const SOURCE: &str = "Source";

/// The name for an event with these `args`. The file comes before its folder, since a timeline cuts
/// a name at its end.
pub(crate) fn header_name(args: &str) -> Option<String> {
    let path = scan::decode(scan::member(args, "detail").filter(|it| it.starts_with(b"\""))?);
    let name = match path.rsplit_once(['/', '\\']) {
        Some((folder, file)) => format!("{file} ({folder})"),
        None => path.into_owned(),
    };
    Some(name).filter(|name| !name.is_empty())
}

/// What an event is called in JSON.
#[inline]
pub(crate) fn written_name<'a>(catalog: &'a Catalog, event: &Event, extra: &'a [u8]) -> &'a str {
    let is_source = || catalog.sites[event.site as usize].name == SOURCE;
    match extra::name(extra) {
        Some(_) if is_source() && !extra::imported(extra).args.is_empty() => SOURCE,
        _ => catalog.name(event, extra),
    }
}

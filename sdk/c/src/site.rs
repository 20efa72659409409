//! Finds the id that an event is recorded under.

use tickscope::__private::foreign::{self, Loss, Place, Registration, SiteId};

use crate::text::{SizedText, Text};

/// A site as the C header declares it: a static at one place in the source.
#[repr(C)]
pub struct Site {
    name: Text,
    file: Text,
    line: u32,
    color: u32,
    registration: Registration,
    /// `__PRETTY_FUNCTION__`, if the site is named after a C++ function.
    signature: Text,
}

/// The qualified name in a signature: `nn::Conv<T>::run` in `void nn::Conv<T>::run(int) [with T = float]`.
/// A signature that lacks the name, as a lambda's may, stays whole.
fn function_path<'a>(signature: &'a str, name: &str) -> &'a str {
    let is_whole_name = |&(at, _): &(usize, &str)| {
        signature[at + name.len()..].starts_with('(')
            && (at == 0 || signature[..at].ends_with([':', ' ', '*', '&']))
    };
    let Some((at, _)) = signature.match_indices(name).find(is_whole_name) else { return signature };
    let mut depth = 0;
    let before_path = signature[..at].rfind(|letter| {
        depth += i32::from(matches!(letter, '>' | ')')) - i32::from(matches!(letter, '<' | '('));
        depth == 0 && matches!(letter, ' ' | '*' | '&')
    });
    &signature[before_path.map_or(0, |at| at + 1)..at + name.len()]
}

pub fn color(given: u32) -> Option<u32> {
    (given <= 0xff_ffff).then_some(given)
}

impl Site {
    #[inline(always)]
    pub fn id(&self, loss: Loss) -> Option<SiteId> {
        foreign::site_id(&self.registration, loss, || Place {
            name: self.name.bytes(),
            path: function_path(self.signature.name(), self.name.name()).as_bytes(),
            file: self.file.bytes(),
            line: self.line,
            color: color(self.color),
        })
    }
}

/// The id of an event's `site`, whose name is a literal, unless the event brings its own `name`.
#[inline(always)]
pub fn event_id(site: Option<&Site>, name: Text) -> Option<SiteId> {
    event_id_or_lose(site, name, Loss::Other)
}

/// Does what [`event_id`] does, with a choice of what is lost if there is none.
#[inline(always)]
pub fn event_id_or_lose(site: Option<&Site>, name: Text, loss: Loss) -> Option<SiteId> {
    match site {
        Some(site) if name.is_null() => site.id(loss),
        _ => named(name, loss),
    }
}

/// The id of a name that may differ from call to call.
#[inline(never)]
pub fn named(name: Text, loss: Loss) -> Option<SiteId> {
    foreign::is_enabled().then(|| Place { name: name.bytes(), ..Place::default() }.find(loss))?
}

/// The number of a zone's site that is no static, or zero.
#[unsafe(no_mangle)]
pub extern "C" fn tickscope_find_site(
    name: SizedText,
    file: SizedText,
    line: u32,
    rgb: u32,
) -> u32 {
    let place =
        || Place { name: name.bytes(), file: file.bytes(), line, color: color(rgb), path: b"" };
    foreign::is_enabled().then(|| place().find(Loss::Zone)).flatten().map_or(0, SiteId::number)
}

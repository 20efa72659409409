//! Finds the id that an event is recorded under.

use tickscope::__private::foreign::{self, Loss, Place, Registration, SiteId};

use crate::function_name::with_name_and_path;
use crate::text::{SizedText, Text};

/// A site as the C header declares it: a static at one place in the source.
#[repr(C)]
pub struct Site {
    name: Text,
    file: Text,
    line: u32,
    color: u32,
    registration: Registration,
    /// `__PRETTY_FUNCTION__` if the site is named after a C++ function, and empty for a C function.
    signature: Text,
}

pub fn color(given: u32) -> Option<u32> {
    (given <= 0xff_ffff).then_some(given)
}

impl Site {
    #[inline(always)]
    pub fn id(&self, loss: Loss) -> Option<SiteId> {
        foreign::site_id(&self.registration, loss, |define| self.describe(define))
    }

    #[cold]
    fn describe(&self, define: &dyn Fn(Place<'_>) -> Option<SiteId>) -> Option<SiteId> {
        let (name, file, line) = (self.name.bytes(), self.file.bytes(), self.line);
        let place = Place { name, file, line, color: color(self.color), ..Place::default() };
        if self.signature.is_null() {
            return define(place);
        }
        let function = (self.name.name(), self.signature.name());
        with_name_and_path(function, (self.file.name(), line), |name, path| {
            define(Place { name, path, ..place })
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
    let place = || Place {
        name: name.bytes(),
        file: file.bytes(),
        line,
        color: color(rgb),
        ..Place::default()
    };
    foreign::is_enabled().then(|| place().find(Loss::Zone)).flatten().map_or(0, SiteId::number)
}

use super::method_name;
use super::registration::{Description, Registration, SiteId};
use super::ring::Loss;

/// A name and a place in the source. Made by [`zone_site!`](crate::zone_site).
#[derive(Debug)]
pub struct Site {
    registration: Registration,
    name: &'static str,
    file: &'static str,
    line: u32,
    color: Option<u32>,
    /// Gives the path of an item inside the instrumented function.
    inner_path: Option<fn() -> &'static str>,
}

#[doc(hidden)]
impl Site {
    pub const fn __new(
        name: &'static str,
        file: &'static str,
        line: u32,
        color: Option<u32>,
        inner_path: Option<fn() -> &'static str>,
    ) -> Site {
        Site { registration: Registration::new(), name, file, line, color, inner_path }
    }

    /// The id to record a zone under.
    #[inline(always)]
    pub fn __zone_id(&self) -> Option<SiteId> {
        self.registration.id(Loss::Zone, || self.describe())
    }

    /// The id to record any event but a zone or a trigger under.
    #[inline(always)]
    pub fn __event_id(&self) -> Option<SiteId> {
        self.registration.id(Loss::Other, || self.describe())
    }

    /// The id to record a trigger under.
    #[inline(always)]
    pub fn __trigger_id(&self) -> Option<SiteId> {
        self.registration.id(Loss::Trigger, || self.describe())
    }

    fn describe(&self) -> Description<'static> {
        let Site { name, file, line, color, .. } = *self;
        let path =
            self.inner_path.and_then(|path| method_name::function_path(path())).unwrap_or("");
        Description {
            owner: method_name::owner(path, name),
            path,
            name,
            file,
            line,
            color,
            ..Description::default()
        }
    }
}

//! Call sites. Each is a static that registers on first use, by copying its strings into the
//! calling thread's ring: no lock, no allocation, and no pointer into a library that may unload.

use std::fmt::Write;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tickscope_ring::record::{self, Code};
use tickscope_wire::extra::{self, Entry};

use super::blob::Blob;
use super::local::{self, Loss};
use super::{gate, method_name, prefix};

/// The longest name or file of a site.
const MAX_TEXT: usize = 4096;

/// The number by which events refer to a site.
#[derive(Clone, Copy)]
pub struct SiteId(pub(super) u32);

/// A name and a place in the source. Made by [`zone_site!`](crate::zone_site).
#[derive(Debug)]
pub struct Site {
    /// Set once the definition is in a ring.
    id: AtomicU32,
    /// Set once an id is reserved, so that tries on a full ring do not use up more.
    reserved: AtomicU32,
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
        Site {
            id: AtomicU32::new(0),
            reserved: AtomicU32::new(0),
            name,
            file,
            line,
            color,
            inner_path,
        }
    }

    /// The id to record a zone under. If there is none though recording is on, the zone is
    /// counted as dropped.
    #[inline(always)]
    pub fn __zone_id(&self) -> Option<SiteId> {
        self.id_or_lose(Loss::Zone)
    }

    /// The same for any other event.
    #[inline(always)]
    pub fn __event_id(&self) -> Option<SiteId> {
        self.id_or_lose(Loss::Other)
    }
}

impl Site {
    #[inline(always)]
    fn id_or_lose(&self, loss: Loss) -> Option<SiteId> {
        let (id, gate) = (self.id.load(Relaxed), gate::level());
        if id >= gate {
            Some(SiteId(id))
        } else if gate == gate::SHUT {
            None
        } else {
            self.register(loss)
        }
    }

    #[cold]
    #[inline(never)]
    fn register(&self, loss: Loss) -> Option<SiteId> {
        let id = self.define();
        match id {
            Some(id) => self.id.store(id, Relaxed),
            None => local::lose(loss),
        }
        id.map(SiteId)
    }

    fn define(&self) -> Option<u32> {
        let (name, file) = (prefix(self.name, MAX_TEXT), prefix(self.file, MAX_TEXT));
        let owner = self.inner_path.and_then(|path| method_name::owner(path(), name));
        let runtime = local::attach()?;
        let mut id = self.reserved.load(Relaxed);
        if id < gate::first_id() {
            let bytes = name.len() + file.len() + owner.map_or(0, str::len);
            id = runtime.names.reserve_site(bytes);
            self.reserved.store(id, Relaxed);
        }
        if id == gate::first_id() {
            return Some(id);
        }

        let mut blob = Blob::new();
        blob.text(extra::TAG_TEXT, |text| match owner {
            Some(owner) => write!(text, "{owner}::{name}"),
            None => text.write_str(name),
        });
        Entry::Text("").write(&mut blob);
        Entry::Text(file).write(&mut blob);
        blob.finish(Code::site(id), record::line_and_color(self.line, self.color)).then_some(id)
    }
}

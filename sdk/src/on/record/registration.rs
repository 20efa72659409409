//! Gives a call site its id on first use, by copying its strings into the calling thread's ring:
//! no lock, no allocation, and no pointer into a library that may unload.

use std::fmt::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use tickscope_ring::Priority;
use tickscope_ring::record::{self, Code};
use tickscope_wire::extra::{self, Entry};

use super::blob::{Blob, Entries};
use super::ring::{self, Loss};
use crate::on::state::keeper::{self, Lent};
use crate::on::state::{gate, prefix, thread};

/// The longest name, category or file of a site.
const MAX_TEXT: usize = 4096;

/// The number by which events refer to a site.
#[derive(Clone, Copy)]
pub struct SiteId(pub(in crate::on) u32);

impl SiteId {
    /// The id that was kept as `number`, unless recording is off or the process has forked since.
    #[inline(always)]
    pub fn if_current(number: u32) -> Option<SiteId> {
        (gate::level()..=record::MAX_SITE).contains(&number).then_some(SiteId(number))
    }

    /// The id as a number, which is never zero.
    #[inline(always)]
    pub fn number(self) -> u32 {
        self.0
    }
}

#[derive(Default)]
pub(crate) struct Description<'a> {
    /// The type that a method belongs to.
    pub owner: Option<&'a str>,
    /// The whole path of an instrumented function, which tells it from others of its name.
    pub path: &'a str,
    /// The site's name. If it is empty and `is_named_by_place` is set, the file and the line are
    /// the name.
    pub name: &'a str,
    pub is_named_by_place: bool,
    pub category: &'a str,
    pub file: &'a str,
    pub line: u32,
    pub color: Option<u32>,
}

/// The id of a site, once it has one. It is all zeros until the first use, and the C header has its
/// layout.
#[derive(Debug)]
#[repr(C)]
pub struct Registration {
    /// The id to record under, which is set once the site's definition is in a ring.
    id: AtomicU32,
    /// The id that is reserved for the site, so that repeated tries on a full ring do not use up
    /// more.
    reserved: AtomicU32,
}

impl Registration {
    #[expect(clippy::new_without_default)]
    pub const fn new() -> Registration {
        Registration { id: AtomicU32::new(0), reserved: AtomicU32::new(0) }
    }

    /// The id to record under, if recording is on and the site has one.
    #[inline(always)]
    pub(in crate::on) fn id_if_known(&self) -> Option<SiteId> {
        SiteId::if_current(self.id.load(Relaxed))
    }

    /// The id to record under. If there is none though recording is on, that counts as a `loss`.
    #[inline(always)]
    pub(in crate::on) fn id<'a>(
        &self,
        loss: Loss,
        describe: impl FnOnce() -> Description<'a>,
    ) -> Option<SiteId> {
        // Off is no cold path: a program that waits on demand takes it for days.
        let gate = gate::level();
        if gate == gate::SHUT {
            return None;
        }
        let id = self.id.load(Relaxed);
        if id >= gate { Some(SiteId(id)) } else { self.register(loss, describe) }
    }

    #[cold]
    #[inline(never)]
    fn register<'a>(
        &self,
        loss: Loss,
        describe: impl FnOnce() -> Description<'a>,
    ) -> Option<SiteId> {
        // A trigger is rare, so the overload that it tells of is likely to be its first use.
        let priority = if loss == Loss::Trigger { Priority::End } else { Priority::Begin };
        let id = define(&self.reserved, &describe(), priority);
        match id {
            Some(id) => self.id.store(id, Relaxed),
            None => ring::lose(loss),
        }
        // The first event starts the worker, which may have found that nobody wants events yet.
        id.filter(|_| gate::level() != gate::SHUT).map(SiteId)
    }
}

/// Writes a site's definition, and gives its id, which is `reserved` for further tries.
pub(crate) fn define(
    reserved: &AtomicU32,
    site: &Description<'_>,
    priority: Priority,
) -> Option<u32> {
    if let Some(keeper) = keeper::find() {
        let texts =
            [site.name, site.owner.unwrap_or_default(), site.category, site.file, site.path];
        let texts = texts.map(|text| Lent::new(text.as_bytes()));
        let numbers = u64::from(site.color.map_or(0, |color| (color & 0xff_ffff) + 1)) << 32
            | u64::from(site.line);
        let id = (keeper.define)(
            reserved,
            &texts,
            numbers,
            site.is_named_by_place,
            priority == Priority::End,
        );
        // A span reads the clock before it writes anything.
        return (id != 0 && keeper.attach_thread(thread::fast_path_address())).then_some(id);
    }
    let texts @ [name, category, file, path] =
        [site.name, site.category, site.file, site.path].map(|text| prefix(text, MAX_TEXT));
    let runtime = ring::attach()?;
    let mut id = reserved.load(Relaxed);
    if id < gate::first_id() {
        let bytes = texts.map(str::len).iter().sum::<usize>() + site.owner.map_or(0, str::len);
        id = runtime.names.reserve_site(bytes);
        reserved.store(id, Relaxed);
    }
    if id == gate::first_id() {
        return Some(id);
    }

    let owner = site.owner.unwrap_or_default();
    let (method, place, plain) = (
        format_args!("{owner}::{name}"),
        format_args!("{file}:{}", site.line),
        format_args!("{name}"),
    );
    let whole_name = match site.owner {
        Some(_) => method,
        None if name.is_empty() && site.is_named_by_place => place,
        None => plain,
    };
    runtime.folders.names().define(id, whole_name, path);
    let mut blob = Blob::with_priority(priority);
    blob.text(extra::TAG_TEXT, |text| write!(text, "{whole_name}"));
    for text in [category, file, path] {
        Entry::Text(text).write(&mut blob);
    }
    blob.finish(Code::site(id), record::line_and_color(site.line, site.color)).then_some(id)
}

/// The id of a site that cannot be a static of its own. `key` must be made of what lives for good,
/// such as the addresses of statics, or be a hash of the description.
#[inline]
pub(crate) fn keyed<'a>(
    key: [u64; 2],
    loss: Loss,
    describe: impl FnOnce() -> Description<'a>,
) -> Option<SiteId> {
    const MAX_PROBES: usize = 32;
    type Table<const LEN: usize> = [(AtomicU64, Registration); LEN];
    // A page is touched only when it gets a site, so the second table costs nothing until the first
    // is nearly full. Together they hold more names than the default memory does.
    static FIRST: Table<{ 1 << 14 }> = [const { (AtomicU64::new(0), Registration::new()) }; _];
    static SECOND: Table<{ 1 << 18 }> = [const { (AtomicU64::new(0), Registration::new()) }; _];

    if gate::level() == gate::SHUT {
        return None;
    }
    let mix =
        |hash: u64, part: u64| (hash.rotate_left(29) ^ part).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hash = key.into_iter().fold(0, mix).max(1);
    let probes = |table: &'static [(AtomicU64, Registration)]| {
        let home = (hash >> (64 - table.len().ilog2())) as usize;
        (home..home + MAX_PROBES).map(move |at| &table[at & (table.len() - 1)])
    };
    let is_ours = |(key, _): &&(AtomicU64, _)| match key.load(Relaxed) {
        0 => {
            key.compare_exchange(0, hash, Relaxed, Relaxed).err().is_none_or(|taken| taken == hash)
        }
        taken => taken == hash,
    };
    match probes(&FIRST).find(is_ours).or_else(|| probes(&SECOND).find(is_ours)) {
        Some((_, registration)) => registration.id(loss, describe),
        None => Some(SiteId(gate::first_id())),
    }
}

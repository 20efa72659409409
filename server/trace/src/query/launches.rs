//! Gives the work of devices the zones that launched it, from events that come in the order of their starts.

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::index::{Cursor, Role};
use crate::model::gpu;
use crate::model::nesting::Nesting;
use crate::{Event, Kind, Nanos, Trace, Window};

/// What an event is to the launches. A tag stands for a zone of the host.
pub(super) enum Step<Tag> {
    Other,
    /// This thread has launched something.
    Launch(u32),
    /// Work on a device, with the innermost zone around its launch.
    Work(Option<Tag>),
}

pub(super) struct Launches<'a, Tag> {
    trace: &'a Trace,
    hosts: Nesting<Option<Tag>>,
    /// By the track and the time that their arrows lead to.
    awaited: FxHashMap<(u32, Nanos), Option<Tag>>,
    /// The last launch on each track. One arrow stands for all passes of a submission.
    last: FxHashMap<u32, Option<Tag>>,
}

impl<'a, Tag: Copy> Launches<'a, Tag> {
    /// Also gives the events to take, which begin early enough for all work in the window.
    pub(super) fn of(trace: &'a Trace, window: Window) -> Result<(Self, Cursor<'a>)> {
        let mut from = window.from.max(trace.totals().start);
        for kind in [Kind::Zone, Kind::Flow] {
            let edge = Window::new(from - 1, window.from.max(from) + 1);
            trace.each_on_devices(kind, edge, |event| from = from.min(event.start))?;
        }
        let events =
            trace.events(Window::new(from, window.to)).only_kinds(&[Kind::Zone, Kind::Flow]);
        let (hosts, (awaited, last)) =
            (Nesting::new(trace.catalog().threads.len()), Default::default());
        Ok((Launches { trace, hosts, awaited, last }, events))
    }

    /// `tag` makes that of a zone of the host from its parent's. Calls of CUDA get none, since all launches lie in one.
    pub(super) fn take(
        &mut self,
        event: &Event,
        tag: impl FnOnce(Option<Tag>) -> Tag,
    ) -> Step<Tag> {
        let (devices, category) = (self.trace.devices(), self.trace.catalog().category(event));
        if event.kind == Kind::Flow {
            let Some(thread) = devices.launcher(event) else { return Step::Other };
            let launcher = self.hosts.enclosing(&Event { thread, ..*event }).flatten();
            self.awaited.insert((event.thread, event.end()), launcher);
            return Step::Launch(thread);
        }
        match devices.role(event.thread) {
            Role::Host => {
                let is_call = gpu::is_call(category);
                self.hosts.place(event, |parent| {
                    if is_call { parent.flatten() } else { Some(tag(parent.flatten())) }
                });
                Step::Other
            }
            Role::Device(_) if gpu::is_work(category) => {
                let (own, last) = (
                    self.awaited.remove(&(event.thread, event.start)),
                    self.last.entry(event.thread).or_default(),
                );
                *last = own.unwrap_or(last.filter(|_| category == gpu::DEVICE_WORK));
                Step::Work(*last)
            }
            _ => Step::Other,
        }
    }
}

//! The kinds of event, and one table of how they differ.

/// What an [`Event`](crate::Event) is. Every kind has the same columns, so a reader carries along the kinds
/// that it does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Kind(pub u8);

impl Kind {
    /// A named piece of work on one thread.
    pub const ZONE: Self = Self(0);
    /// Work that need not nest or stay on one thread, such as a future's. `value` identifies the
    /// span within its process.
    pub const SPAN: Self = Self(1);
    /// A sample of a plot. See [`Event::plot_value`](crate::Event::plot_value).
    pub const PLOT: Self = Self(2);
    /// A line of text, in the extra bytes. `value` is its [`Level`](crate::Level).
    pub const MESSAGE: Self = Self(3);
    /// The boundary between two frames of the series that the site names.
    pub const FRAME: Self = Self(4);
    /// A time in which events were lost. `value` counts the zones among them.
    pub const GAP: Self = Self(5);
    /// Describes the thread, in each chunk that has events of it. `value` is the system's thread
    /// id; the extra bytes hold its name.
    pub const THREAD: Self = Self(6);
    /// The process is ending. `value` is the [`Cause`](crate::Cause).
    pub const ENDING: Self = Self(7);
    /// An imported event that tickscope does not model. `value` is its phase letter.
    pub const OTHER: Self = Self(8);
    /// Memory was taken from the pool that the site names. `value` is its address, and the field
    /// `bytes` its size.
    pub const ALLOC: Self = Self(9);
    /// Memory was given back: `value` is its address, or all ones for the whole pool. With no site,
    /// it tells that some allocations before it were not recorded.
    pub const FREE: Self = Self(10);
    /// A wait for the lock that the site names. `value` is the lock's address, plus one for
    /// shared access.
    pub const LOCK_WAIT: Self = Self(11);
    /// The time for which a lock was held. The site and `value` are those of [`Kind::LOCK_WAIT`].
    pub const LOCK_HOLD: Self = Self(12);
    /// An arrow that ends on this thread. `value` is the thread that it starts on. In a program's
    /// stream it is made of two rows, as a span is, and that thread is the upper half of `value`.
    pub const FLOW: Self = Self(13);
    /// A call stack that the thread was seen in. `value` is the stack, and the site its innermost
    /// function.
    pub const SAMPLE: Self = Self(14);
    /// A time in which the thread was on a processor, whose number is `value`.
    pub const RUNNING: Self = Self(15);
    /// The time between two marks of a series of frames. Only an index has this kind.
    pub const FRAME_TIME: Self = Self(128);

    /// All that differs from kind to kind.
    #[inline]
    pub fn traits(self) -> &'static Traits {
        &TRAITS[usize::from(self.0)]
    }

    /// The kind that Chrome's JSON has as `b` and `e` events of this category.
    pub fn of_lasting_category(category: &str) -> Option<Kind> {
        let spans = KNOWN.iter().filter(|(_, traits)| traits.phases == LASTING.phases);
        spans
            .filter(|_| !category.is_empty())
            .find(|(_, traits)| traits.category == category)
            .map(|row| row.0)
    }
}

/// How the row that begins an event finds the row that ends it, in another chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pairing {
    /// The event is always one row.
    None,
    /// Both rows have the same thread and start.
    ByStart,
    /// Both rows have the same value, and may be on different threads.
    ByValue,
}

/// What sets apart the lanes that a thread's events of one kind are drawn in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaneKey {
    /// All events of the kind share one lane.
    None,
    /// Each depth has a lane.
    Depth,
    /// Each site has a lane.
    Site,
}

/// A row of the table of kinds.
#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// The name that users know the kind by.
    pub name: &'static str,
    /// Whether a row of this kind describes a thread or a process, and is no event of the trace.
    pub is_description: bool,
    /// Whether an event of this kind lasts, or is a moment.
    pub has_duration: bool,
    /// How its rows in different chunks are joined.
    pub pairing: Pairing,
    /// Which lanes its events are folded into for drawing.
    pub lane: LaneKey,
    /// The phases of the events that the kind becomes in Chrome's JSON.
    pub phases: &'static [u8],
    /// The category by which the kind is recognised in Chrome's JSON. If empty, the site's category
    /// is written.
    pub category: &'static str,
    /// The argument that holds the event's value in Chrome's JSON, if one does.
    pub value_argument: &'static str,
}

/// The traits of an event with no duration. They are also assumed of a kind that this build does
/// not know.
const MOMENT: Traits = Traits {
    name: "other",
    is_description: false,
    has_duration: false,
    pairing: Pairing::None,
    lane: LaneKey::None,
    phases: b"i",
    category: "",
    value_argument: "",
};
/// The traits of an event that lasts, and need not nest with zones.
const LASTING: Traits = Traits { has_duration: true, phases: b"be", ..MOMENT };
const LOCK: Traits = Traits { pairing: Pairing::ByStart, value_argument: "lock", ..LASTING };
const MEMORY: Traits = Traits { category: "tickscope.memory", ..MOMENT };

#[rustfmt::skip]
const KNOWN: [(Kind, Traits); 17] = [
    (Kind::ZONE, Traits { name: "zone", pairing: Pairing::ByStart, lane: LaneKey::Depth, phases: b"X", ..LASTING }),
    (Kind::SPAN, Traits { name: "async", pairing: Pairing::ByValue, lane: LaneKey::Site, category: "async", ..LASTING }),
    (Kind::PLOT, Traits { name: "plot", lane: LaneKey::Site, phases: b"C", ..MOMENT }),
    (Kind::MESSAGE, Traits { name: "message", category: "tickscope.message", ..MOMENT }),
    (Kind::FRAME, Traits { name: "frame", lane: LaneKey::Site, category: "tickscope.frame", ..MOMENT }),
    (Kind::GAP, Traits { name: "gap", category: "tickscope.gap", ..LASTING }),
    (Kind::THREAD, Traits { is_description: true, ..MOMENT }),
    (Kind::ENDING, Traits { is_description: true, ..MOMENT }),
    (Kind::OTHER, Traits { phases: b"", ..MOMENT }),
    (Kind::ALLOC, Traits { name: "alloc", phases: b"N", ..MEMORY }),
    (Kind::FREE, Traits { name: "free", phases: b"D", ..MEMORY }),
    (Kind::LOCK_WAIT, Traits { name: "lock wait", category: "tickscope.lock.wait", ..LOCK }),
    (Kind::LOCK_HOLD, Traits { name: "lock hold", category: "tickscope.lock.hold", ..LOCK }),
    (Kind::FLOW, Traits { name: "flow", pairing: Pairing::ByValue, phases: b"sf", category: "tickscope.flow", ..LASTING }),
    (Kind::SAMPLE, Traits { name: "sample", phases: b"", ..MOMENT }),
    (Kind::RUNNING, Traits { name: "running", category: "tickscope.running", value_argument: "cpu", ..LASTING }),
    (Kind::FRAME_TIME, Traits { name: "frame time", lane: LaneKey::Site, ..LASTING }),
];

static TRAITS: [Traits; 256] = {
    let (mut all, mut row) = ([MOMENT; _], 0);
    while row < KNOWN.len() {
        all[KNOWN[row].0.0 as usize] = KNOWN[row].1;
        row += 1;
    }
    all
};

//! The kinds of event, and one table of how they differ.

/// What an [`Event`](crate::Event) is. Every kind has the same columns, so a reader carries along the kinds
/// that it does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    /// A named piece of work on one thread.
    #[default]
    Zone,
    /// Work that need not nest or stay on one thread, such as a future's. `value` identifies the
    /// span within its process.
    Span,
    /// A sample of a plot. See [`Event::plot_value`](crate::Event::plot_value).
    Plot,
    /// A line of text, in the extra bytes. `value` is its [`Level`](crate::Level).
    Message,
    /// The boundary between two frames of the series that the site names.
    Frame,
    /// A time in which events were lost. `value` counts the zones among them.
    Gap,
    /// Describes the thread, in each chunk that has events of it. `value` is the system's thread
    /// id; the extra bytes hold its name.
    Thread,
    /// The process is ending. `value` is the [`Cause`](crate::Cause).
    Ending,
    /// An imported event that tickscope does not model. `value` is its phase letter.
    Other,
    /// Memory was taken from the pool that the site names. `value` is its address, and the field
    /// `bytes` its size.
    Alloc,
    /// Memory was given back: `value` is its address, or all ones for the whole pool. With no site,
    /// it tells that some allocations before it were not recorded.
    Free,
    /// A wait for the lock that the site names. `value` is the lock's address, plus one for
    /// shared access.
    LockWait,
    /// The time for which a lock was held. The site and `value` are those of [`Kind::LockWait`].
    LockHold,
    /// An arrow that ends on this thread. `value` is the thread that it starts on. In a program's
    /// stream it is made of two rows, as a span is, and that thread is the upper half of `value`.
    Flow,
    /// A call stack that the thread was seen in. `value` is the stack, and the site its innermost
    /// function.
    Sample,
    /// A time in which the thread was on a processor, whose number is `value`.
    Running,
    /// Folded zones that follow each other, from the first one's start to the last one's end. `value`
    /// is the time within them. No zone that is kept lies between them.
    Folded,
    /// The [folded calls](crate::folded::FoldedCalls) of the site's name in a stretch of time. `value`
    /// counts them. The zones that are open at its start are open until its end.
    FoldedCalls,
    /// A time in which the thread was off the processor. The site names the [reason](crate::wait::Reason),
    /// and `value` is the stack at which the thread left, or zero.
    Wait,
    /// The time between two marks of a series of frames. Only an index has this kind.
    FrameTime,
    /// A kind that a later version has added, with its number.
    Unknown(u8),
}

impl From<u8> for Kind {
    #[inline]
    fn from(number: u8) -> Kind {
        match KNOWN.get(usize::from(number)) {
            _ if number == FRAME_TIME => Kind::FrameTime,
            Some(&(kind, _)) if kind != Kind::FrameTime => kind,
            _ => Kind::Unknown(number),
        }
    }
}

/// The number of [`Kind::FrameTime`], which lies apart from those that programs send.
const FRAME_TIME: u8 = 128;

impl Kind {
    /// Whether events of this kind stand for folded zones. Their fields are not the program's.
    #[inline]
    pub fn is_folded(self) -> bool {
        matches!(self, Kind::Folded | Kind::FoldedCalls)
    }

    /// Whether the value of an event of this kind is the number of a call stack.
    #[inline]
    pub fn has_stack(self) -> bool {
        matches!(self, Kind::Sample | Kind::Wait)
    }

    /// The number that stands for the kind in rings and chunks.
    #[inline]
    pub const fn number(self) -> u8 {
        match self {
            Kind::Zone => 0,
            Kind::Span => 1,
            Kind::Plot => 2,
            Kind::Message => 3,
            Kind::Frame => 4,
            Kind::Gap => 5,
            Kind::Thread => 6,
            Kind::Ending => 7,
            Kind::Other => 8,
            Kind::Alloc => 9,
            Kind::Free => 10,
            Kind::LockWait => 11,
            Kind::LockHold => 12,
            Kind::Flow => 13,
            Kind::Sample => 14,
            Kind::Running => 15,
            Kind::Folded => 16,
            Kind::FoldedCalls => 17,
            Kind::Wait => 18,
            Kind::FrameTime => FRAME_TIME,
            Kind::Unknown(number) => number,
        }
    }

    /// All that differs from kind to kind.
    #[inline]
    pub fn traits(self) -> &'static Traits {
        &TRAITS[usize::from(self.number())]
    }

    /// The kind that Chrome's JSON has as `b` and `e` events of this category.
    pub fn of_lasting_category(category: &str) -> Option<Kind> {
        Kind::of_category(category.as_bytes(), LASTING.phases)
    }

    /// The kind that Chrome's JSON has as `i` events of this category.
    pub fn of_moment_category(category: &[u8]) -> Option<Kind> {
        Kind::of_category(category, MOMENT.phases)
    }

    fn of_category(category: &[u8], phases: &[u8]) -> Option<Kind> {
        let is_it =
            |traits: &Traits| traits.category.as_bytes() == category && traits.phases == phases;
        KNOWN.iter().find(|(_, traits)| !category.is_empty() && is_it(traits)).map(|row| row.0)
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

/// The kinds in the order of their numbers.
#[rustfmt::skip]
const KNOWN: [(Kind, Traits); 20] = [
    (Kind::Zone, Traits { name: "zone", pairing: Pairing::ByStart, lane: LaneKey::Depth, phases: b"X", ..LASTING }),
    (Kind::Span, Traits { name: "async", pairing: Pairing::ByValue, lane: LaneKey::Site, category: "async", ..LASTING }),
    (Kind::Plot, Traits { name: "plot", lane: LaneKey::Site, phases: b"C", ..MOMENT }),
    (Kind::Message, Traits { name: "message", category: "tickscope.message", ..MOMENT }),
    (Kind::Frame, Traits { name: "frame", lane: LaneKey::Site, category: "tickscope.frame", ..MOMENT }),
    (Kind::Gap, Traits { name: "gap", category: "tickscope.gap", ..LASTING }),
    (Kind::Thread, Traits { is_description: true, ..MOMENT }),
    (Kind::Ending, Traits { is_description: true, ..MOMENT }),
    (Kind::Other, Traits { phases: b"", ..MOMENT }),
    (Kind::Alloc, Traits { name: "alloc", phases: b"N", ..MEMORY }),
    (Kind::Free, Traits { name: "free", phases: b"D", ..MEMORY }),
    (Kind::LockWait, Traits { name: "lock wait", category: "tickscope.lock.wait", ..LOCK }),
    (Kind::LockHold, Traits { name: "lock hold", category: "tickscope.lock.hold", ..LOCK }),
    (Kind::Flow, Traits { name: "flow", pairing: Pairing::ByValue, phases: b"sf", category: "tickscope.flow", ..LASTING }),
    (Kind::Sample, Traits { name: "sample", phases: b"", ..MOMENT }),
    (Kind::Running, Traits { name: "running", category: "tickscope.running", value_argument: "cpu", ..LASTING }),
    (Kind::Folded, Traits { name: "folded", category: "tickscope.folded", value_argument: "busy_ns", ..LASTING }),
    (Kind::FoldedCalls, Traits { name: "folded calls", phases: b"i", value_argument: "folded_calls", ..LASTING }),
    (Kind::Wait, Traits { name: "wait", category: "tickscope.wait", value_argument: "stack", ..LOCK }),
    (Kind::FrameTime, Traits { name: "frame time", lane: LaneKey::Site, ..LASTING }),
];

static TRAITS: [Traits; 256] = {
    let (mut all, mut row) = ([MOMENT; _], 0);
    while row < KNOWN.len() {
        all[KNOWN[row].0.number() as usize] = KNOWN[row].1;
        row += 1;
    }
    all
};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_number_is_one_kind() {
        (0..=u8::MAX).for_each(|number| assert_eq!(Kind::from(number).number(), number));
        KNOWN.iter().for_each(|&(kind, _)| assert_eq!(Kind::from(kind.number()), kind));
    }
}

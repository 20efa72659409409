use crate::{Event, Nanos};

/// The search for the parent of a zone that overlaps another goes no further than this.
const MAX_SEARCH: usize = 256;

#[derive(Clone, Copy)]
struct Level<T> {
    end: Nanos,
    /// The zone's children cover it up to this time. They may overlap each other, and must count
    /// once.
    covered: Nanos,
    tag: T,
    /// Whether this zone, or a zone around it, outlasts another that it began in.
    has_overlap: bool,
}

/// Where a zone lies among the others of its thread.
pub(crate) struct Placement<T> {
    pub depth: u16,
    /// Whether the zone begins within another that it outlasts.
    pub overlaps: bool,
    /// The tag of the zone's parent, and the time that the zone takes off that parent's self time.
    pub parent: Option<(T, Nanos)>,
}

/// Works out how zones nest, from their times. They come in the order of their starts, the longer
/// of two with one start first.
pub(crate) struct Nesting<T> {
    /// For each thread, the last zone at each depth.
    threads: Vec<Vec<Level<T>>>,
}

impl<T: Copy> Nesting<T> {
    pub(crate) fn new(threads: usize) -> Nesting<T> {
        Nesting { threads: vec![Vec::new(); threads] }
    }

    /// The end of the innermost zone that is open when `event` starts.
    pub(crate) fn enclosing_end(&self, event: &Event) -> Option<Nanos> {
        let levels = self.threads[event.thread as usize].iter().rev().take(MAX_SEARCH);
        levels.map(|level| level.end).find(|&end| end > event.start)
    }

    /// The tag of the innermost zone that is open when `event` starts.
    #[inline]
    pub(crate) fn enclosing(&self, event: &Event) -> Option<T> {
        let mut levels = self.threads[event.thread as usize].iter().rev().take(MAX_SEARCH);
        levels.find(|level| level.end > event.start).map(|level| level.tag)
    }

    /// Places the next zone. `tag` is given its parent's tag, and makes its own.
    #[inline]
    pub(crate) fn place(&mut self, zone: &Event, tag: impl FnOnce(Option<T>) -> T) -> Placement<T> {
        let levels = &mut self.threads[zone.thread as usize];
        while levels.pop_if(|level| level.end <= zone.start).is_some() {}
        // A zone that outlasts the innermost one is not its child, and takes the first free depth
        // below its real parent.
        let searched = levels.len().saturating_sub(MAX_SEARCH);
        let parent = levels[searched..]
            .iter()
            .rposition(|level| level.end >= zone.end())
            .map(|at| searched + at);
        let below = parent.map_or(searched, |parent| parent + 1);
        let has_overlap =
            below < levels.len() || parent.is_some_and(|parent| levels[parent].has_overlap);
        let is_outlasted = |level: &Level<T>| zone.start < level.end && level.end < zone.end();
        let overlaps = has_overlap && levels[searched..].iter().any(is_outlasted);
        let free = levels[below..].iter().position(|level| level.end <= zone.start);
        let depth = free.map_or(levels.len(), |at| below + at).min(u16::MAX.into());

        let parent = parent.map(|parent| {
            let level = &mut levels[parent];
            let taken = (zone.end() - level.covered.max(zone.start)).max(0);
            level.covered = level.covered.max(zone.end());
            (level.tag, taken)
        });
        let level = Level {
            end: zone.end(),
            covered: zone.start,
            has_overlap,
            tag: tag(parent.map(|(tag, _)| tag)),
        };
        match levels.get_mut(depth) {
            Some(free) => *free = level,
            None => levels.push(level),
        }
        Placement { depth: depth as u16, overlaps, parent }
    }
}

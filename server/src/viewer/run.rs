//! One run that a page can show: a file, which may grow or be replaced, or the files of a rotating capture.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use tickscope_trace::index::Follower;
use tickscope_trace::query::{Request, why};
use tickscope_trace::view::{Layout, MessageList};
use tickscope_trace::{Nanos, Observer, Silent, Trace, transform};

use super::lock;
use crate::{cache, system};

/// A file without an index that has not grown for this long was cut off, and is not live.
const STILL: Duration = Duration::from_secs(3);

/// A trace at one moment.
pub(crate) struct Snapshot {
    /// No two snapshots have one version. Those of one trace as it grows have one `file`.
    pub file: u64,
    pub version: u64,
    pub trace: Trace,
    pub layout: Layout,
    /// How far the trace's start has moved since it was first read, as when its oldest file is deleted.
    pub moved: Nanos,
    /// Its file has no index: it is being written, or was cut off.
    pub is_open: bool,
    /// It stands in place of a file that was shown before.
    pub is_replacement: bool,
    grown: Option<Instant>,
    /// The last search with its text and its filter, and the last request with the address of its span.
    pub messages: LastAnswer<[Option<String>; 2], MessageList>,
    pub request: LastAnswer<String, Request>,
}

type LastAnswer<Question, Answer> = Mutex<Option<(Question, Arc<Answer>)>>;

impl Snapshot {
    /// A trace that is finished, and takes no other's place.
    pub(super) fn new(trace: Trace, layout: Layout) -> Snapshot {
        static VERSIONS: AtomicU64 = AtomicU64::new(0);
        let version = VERSIONS.fetch_add(1, Relaxed);
        Snapshot {
            file: version,
            version,
            trace,
            layout,
            moved: 0,
            is_open: false,
            is_replacement: false,
            grown: None,
            messages: Mutex::default(),
            request: Mutex::default(),
        }
    }

    pub(crate) fn is_live(&self) -> bool {
        self.grown.is_some_and(|grown| grown.elapsed() < STILL)
    }

    /// When the trace begins, on the wall clock if it has one.
    fn start(trace: &Trace) -> Nanos {
        trace.catalog().epoch.unwrap_or(0) + trace.totals().start
    }
}

/// What tells a file that has grown from one that was written anew.
struct Fingerprint {
    file_id: u64,
    len: u64,
    modified: SystemTime,
    head: Vec<u8>,
}

impl Fingerprint {
    /// `None` for a folder or a pipe.
    fn of(path: &Path) -> Option<Fingerprint> {
        let metadata = path.metadata().ok().filter(|it| it.is_file() && path != "-")?;
        let (file, mut head) = (File::open(path).ok()?, Vec::new());
        (&file).take(256).read_to_end(&mut head).ok()?;
        Some(Fingerprint {
            file_id: system::file_id(&file).ok()?,
            len: metadata.len(),
            modified: metadata.modified().ok()?,
            head,
        })
    }

    fn is_replaced_by(&self, new: &Fingerprint, may_grow: bool) -> bool {
        let has_changed = (new.len, new.modified) != (self.len, self.modified);
        new.file_id != self.file_id
            || new.len < self.len
            || !new.head.starts_with(&self.head)
            || has_changed && !may_grow
    }
}

#[derive(Default)]
struct Reader {
    /// `None` for a trace that is read once.
    follower: Option<Follower>,
    /// The files so far. A follower is at the last.
    paths: Vec<PathBuf>,
    fingerprint: Option<Fingerprint>,
}

pub(crate) struct Run {
    pub name: String,
    frame_zone: Option<String>,
    is_of_a_capture: bool,
    /// These two are apart from `reader`, so that the collector never waits for a page.
    paths: Mutex<Vec<PathBuf>>,
    given_follower: Mutex<Option<Follower>>,
    reader: Mutex<Reader>,
    current: Mutex<Option<Arc<Snapshot>>>,
    /// When and why it was kept, if it is an incident. That is known once its file is finished.
    reason: OnceLock<Option<String>>,
}

pub(crate) fn short_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or(path.as_os_str()).display();
    format!("{name}{}", if path.is_dir() { "/" } else { "" })
}

impl Run {
    /// A capture gives its own follower, whose work it can use when it saves the file.
    pub(crate) fn new(path: &Path, frame_zone: Option<String>, follower: Option<Follower>) -> Run {
        Run {
            name: short_name(path),
            frame_zone,
            is_of_a_capture: follower.is_some(),
            paths: vec![path.into()].into(),
            given_follower: follower.into(),
            reader: Mutex::default(),
            current: Mutex::default(),
            reason: OnceLock::new(),
        }
    }

    pub(crate) fn reason(&self) -> Option<&str> {
        self.reason.get()?.as_deref()
    }

    /// Looks for the reason, unless that is known. It reads the file's index.
    pub(crate) fn find_reason(&self) {
        /// A longer file is no incident, and its index is slow to read.
        const LONGEST: u64 = 1 << 28;
        let path = lock(&self.paths)[0].clone();
        let is_short = path.metadata().is_ok_and(|it| it.is_file() && it.len() <= LONGEST);
        let file = (self.reason.get().is_none() && is_short).then(|| File::open(path).ok());
        if let Some(trace) = file.flatten().and_then(Trace::if_indexed) {
            self.reason.get_or_init(|| {
                let (_, trigger) = why::main_trigger(&trace)?;
                let time = u64::try_from(trace.catalog().epoch? + trigger.start).ok()?;
                let time = humantime::format_rfc3339_seconds(
                    SystemTime::UNIX_EPOCH + Duration::from_nanos(time),
                );
                Some(format!("{time}, {trigger}"))
            });
        }
    }

    pub(crate) fn add_file(&self, path: &Path) {
        self.drop_given_follower();
        lock(&self.paths).push(path.into());
    }

    pub(crate) fn drop_given_follower(&self) {
        *lock(&self.given_follower) = None;
    }

    pub(crate) fn has_files(&self) -> bool {
        lock(&self.paths).last().is_some_and(|path| path == "-" || path.exists())
    }

    pub(crate) fn current(&self) -> Option<Arc<Snapshot>> {
        lock(&self.current).clone()
    }

    pub(crate) fn is_being_read(&self) -> bool {
        self.reader.try_lock().is_err()
    }

    /// Frees its memory until it is asked for again.
    pub(crate) fn close(&self) {
        if let Ok(mut reader) = self.reader.try_lock() {
            (*reader, *lock(&self.current)) = Default::default();
        }
    }

    /// Reads what has changed since the last time. Nothing is read while no page asks.
    pub(crate) fn refresh(&self, observer: Arc<dyn Observer>) -> Result<()> {
        let mut reader = lock(&self.reader);
        let paths = {
            let mut paths = lock(&self.paths);
            let deleted = paths[..paths.len() - 1].iter().take_while(|path| !path.exists()).count();
            paths.drain(..deleted);
            paths.clone()
        };
        let (fingerprint, old) =
            (Fingerprint::of(&paths[0]).filter(|_| !self.is_of_a_capture), self.current());
        let may_grow = old.as_ref().is_some_and(|old| old.is_open) && reader.follower.is_some();
        let is_replaced = (reader.fingerprint.as_ref().zip(fingerprint.as_ref()))
            .is_some_and(|(known, new)| known.is_replaced_by(new, may_grow));
        if is_replaced || !paths.starts_with(&reader.paths) {
            (reader.follower, reader.paths) = Default::default();
        }
        let is_first = reader.paths.is_empty();
        let read = self.read(&mut reader, &paths, observer);
        let read = read.inspect_err(|_| {
            (reader.follower, reader.paths) = Default::default();
            lock(&self.current).take_if(|_| is_replaced);
        })?;
        reader.fingerprint = fingerprint.or(reader.fingerprint.take());
        let Some(trace) = read else { return Ok(()) };

        // The trace outlives the request that made it.
        let trace = trace.observed_by(Arc::new(Silent));
        let is_open = reader.follower.as_ref().is_some_and(|follower| !follower.is_finished());
        let is_growing = is_open && (!is_first || self.is_of_a_capture);
        let layout = Layout::of(&trace)?;
        let layout = if is_growing { layout } else { layout.opening_on_activity(&trace)? };
        let old = old.filter(|_| !is_replaced);
        let moved = (old.as_ref().filter(|old| old.trace.totals().events() > 0))
            .map_or(0, |old| old.moved + Snapshot::start(&trace) - Snapshot::start(&old.trace));
        let new = Snapshot::new(trace, layout);
        *lock(&self.current) = Some(Arc::new(Snapshot {
            file: old.as_ref().map_or(new.file, |old| old.file),
            moved,
            is_open,
            is_replacement: old.map_or(is_replaced, |old| old.is_replacement),
            grown: is_growing.then(Instant::now),
            ..new
        }));
        Ok(())
    }

    /// The trace, if it has changed.
    fn read(
        &self,
        reader: &mut Reader,
        paths: &[PathBuf],
        observer: Arc<dyn Observer>,
    ) -> Result<Option<Trace>> {
        let (first, cannot_read) = (&paths[0], || format!("cannot read {}", self.name));
        if reader.paths.is_empty() {
            reader.paths.push(first.clone());
            if let Some(name) = &self.frame_zone {
                return transform::with_frames_at(&cache::open(first)?, name).map(Some);
            }
            // Recognising a pipe would use up its first bytes.
            if !first.is_file() || !cache::source(first)?.is_tick_file() {
                return cache::open(first).map(Some);
            }
            let own = || File::open(first).map(Follower::new).with_context(cannot_read);
            reader.follower = Some(lock(&self.given_follower).take().map_or_else(own, Ok)?);
        }
        let Some(follower) = &mut reader.follower else { return Ok(None) };
        for pair in paths[reader.paths.len() - 1..].windows(2) {
            follower.go_on(
                pair[0].clone(),
                File::open(&pair[1]).with_context(cannot_read)?,
                &observer,
            )?;
            reader.paths.push(pair[1].clone());
        }
        match follower.refresh(observer).with_context(cannot_read)? {
            Some(trace) if follower.is_finished() && paths.len() == 1 => {
                cache::with_summaries(trace, first).map(Some)
            }
            trace => Ok(trace),
        }
    }
}

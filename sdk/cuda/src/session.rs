//! Drives CUPTI from the moment when the driver loads us, to the exit or to the start of another profiler.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::panic::catch_unwind;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use tickscope::__private::foreign::{self, Loss, Place, warn};
use tickscope_imports::Module;

use crate::cupti::{self, CompleteBuffer, Cupti, RequestBuffer, Status, check};
use crate::recorder::Recorder;
use crate::records::{Name, Record, kind};

const BUFFER_BYTES: usize = 1 << 20;
/// CUPTI may hold so many buffers at once. Past that it drops records, and counts them.
const MAX_BUFFERS: usize = 256;
const FLUSH_INTERVAL: Duration = Duration::from_secs(1);
const KINDS: [u32; 5] = [kind::KERNEL, kind::COPY, kind::PEER_COPY, kind::FILL, kind::WAIT];
/// The calls with one of these in their names are recorded. All calls would be ten times as many, at thrice the cost.
const CALLS: [&str; 9] = [
    "Launch",
    "Memcpy",
    "Memset",
    "Synchronize",
    "StreamWait",
    "Malloc",
    "MemAlloc",
    "HostAlloc",
    "Free",
];
/// No call has a higher id.
const CALL_IDS: u32 = 2048;

struct Session {
    cupti: Cupti,
    pid: u32,
    /// Whether CUPTI is still ours. It is locked during a flush, so that none runs into the exit.
    is_ours: Mutex<bool>,
    recorder: Mutex<(Recorder, Vec<Record>)>,
}

static SESSION: OnceLock<Session> = OnceLock::new();
static BUFFERS: AtomicUsize = AtomicUsize::new(0);

/// The driver calls this as it starts.
#[unsafe(export_name = "InitializeInjection")]
pub extern "C" fn initialize() -> c_int {
    if SESSION.get().is_none()
        && let Ok(Err(why)) = catch_unwind(start)
    {
        warn(format_args!("CUDA is not recorded: {why}"));
    }
    1
}

fn start() -> Result<(), String> {
    // The first event starts the SDK, which must not be left for CUPTI's threads or for the exit.
    Place { name: b"launch", ..Place::default() }.find(Loss::Other);
    let (cupti, recorder) = (Cupti::load()?, Mutex::new((Recorder::new(spell), Vec::new())));
    let session = SESSION.get_or_init(|| Session {
        cupti,
        pid: std::process::id(),
        is_ours: false.into(),
        recorder,
    });
    let cupti = &session.cupti;
    extern "C" fn ignore(_: *mut c_void, _: u32, _: u32, _: *const c_void) {}
    extern "C" fn now() -> u64 {
        foreign::monotonic() as u64
    }
    // SAFETY: the arguments are as CUPTI's headers describe them.
    unsafe {
        // Only one profiler can subscribe, which shows whether there is another.
        let mut subscriber = null_mut();
        check((cupti.subscribe)(&mut subscriber, ignore, null_mut()))?;
        check((cupti.unsubscribe)(subscriber))?;
        check((cupti.set_clock)(now))?;
        check((cupti.set_thread_ids)(cupti::SYSTEM_THREAD_IDS))?;
        check((cupti.set_buffers)(request, complete))?;
        libc::atexit(finish);
        foreign::set_late_source(fetch);
        *session.is_ours.lock().map_err(|error| error.to_string())? = true;
        KINDS.into_iter().try_for_each(|kind| check((cupti.enable)(kind)))?;
        session.switch_calls(true);
        let is_cupti = |module: &Module| module.holds(cupti.flush as _);
        for module in Module::all().filter(|module| !is_cupti(module)) {
            module.replace_imports(&[
                ("cuptiActivityRegisterCallbacks", take_buffers as _),
                ("cuptiActivityRegisterTimestampCallback", take_clock as _),
            ]);
        }
    }
    // CUPTI keeps a buffer until it is full, which in a quiet program is never.
    let flush_while_ours = || {
        // The driver is still starting.
        std::thread::sleep(FLUSH_INTERVAL);
        while session.flush() {
            std::thread::sleep(FLUSH_INTERVAL);
        }
    };
    let _ = foreign::without_signals(|| {
        std::thread::Builder::new().name("tickscope".into()).spawn(flush_while_ours)
    });
    Ok(())
}

fn spell(name: Name) -> String {
    let mut text = null::<c_char>();
    // SAFETY: CUPTI's names last as long as it does.
    let text = unsafe {
        match (name, SESSION.get()) {
            (Name::Kernel(address), _) => text = address as _,
            (Name::Call(kind, id), Some(Session { cupti, .. })) => {
                let domain =
                    if kind == kind::DRIVER { cupti::DRIVER_DOMAIN } else { cupti::RUNTIME_DOMAIN };
                (cupti.name_of_call)(domain, id, &mut text);
            }
            _ => {}
        }
        if text.is_null() { "".into() } else { CStr::from_ptr(text).to_string_lossy() }
    };
    // A call's name ends in the release that brought it, as in `cudaMalloc_v3020`.
    let end = text.find('_').filter(|_| matches!(name, Name::Call(..)));
    text[..end.unwrap_or(text.len())].into()
}

impl Session {
    fn switch_calls(&self, is_on: bool) {
        let Cupti { enable_driver_call, enable_runtime_call, .. } = self.cupti;
        for (kind, switch) in
            [(kind::DRIVER, enable_driver_call), (kind::RUNTIME, enable_runtime_call)]
        {
            let is_wanted = |&id: &u32| {
                let name = spell(Name::Call(kind, id));
                CALLS.iter().any(|part| name.contains(part))
            };
            // SAFETY: each id is one that CUPTI has a name for.
            (1..CALL_IDS).filter(is_wanted).for_each(|id| _ = unsafe { switch(id, is_on.into()) });
        }
    }

    /// The lock on CUPTI, while that is ours. The child of a `fork` has no CUDA.
    fn lock(&self) -> Option<MutexGuard<'_, bool>> {
        (self.pid == std::process::id())
            .then(|| self.is_ours.lock().ok())?
            .filter(|is_ours| **is_ours)
    }

    /// Takes the buffers whose work has ended, and returns whether CUPTI is still ours.
    fn flush(&self) -> bool {
        // SAFETY: any thread may flush.
        self.lock().inspect(|_| _ = unsafe { (self.cupti.flush)(0) }).is_some()
    }

    /// Leaves CUPTI to another profiler, as we found it.
    fn give_way(&self) {
        extern "C" fn wall_clock() -> u64 {
            UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64)
        }
        let Some(mut is_ours) = self.lock() else { return };
        *is_ours = false;
        self.switch_calls(false);
        // SAFETY: these undo what `start` did.
        unsafe {
            for kind in KINDS {
                _ = (self.cupti.disable)(kind);
            }
            (self.cupti.flush)(cupti::ALSO_UNFINISHED);
            (self.cupti.set_clock)(wall_clock);
            (self.cupti.set_thread_ids)(0);
        }
        warn(format_args!("CUDA is not recorded from now on: another profiler has started"));
    }
}

extern "C" fn finish() {
    if let Some((session, mut is_ours)) = SESSION.get().and_then(|it| Some((it, it.lock()?))) {
        *is_ours = false;
        // SAFETY: any thread may flush.
        unsafe { (session.cupti.flush)(cupti::ALSO_UNFINISHED) };
    }
}

extern "C" fn fetch(is_ending: bool) {
    if is_ending { finish() } else { _ = SESSION.get().map(Session::flush) }
}

/// These two stand in for the calls with which another profiler, such as PyTorch's, begins.
unsafe extern "C" fn take_buffers(request: RequestBuffer, complete: CompleteBuffer) -> Status {
    let Some(session) = SESSION.get() else { return 0 };
    session.give_way();
    // SAFETY: these are that profiler's own arguments.
    unsafe { (session.cupti.set_buffers)(request, complete) }
}

unsafe extern "C" fn take_clock(clock: extern "C" fn() -> u64) -> Status {
    let Some(session) = SESSION.get() else { return 0 };
    session.give_way();
    // SAFETY: this is that profiler's own argument.
    unsafe { (session.cupti.set_clock)(clock) }
}

unsafe extern "C" fn request(buffer: *mut *mut u8, bytes: *mut usize, most_records: *mut usize) {
    let has_room =
        BUFFERS.fetch_update(Relaxed, Relaxed, |it| (it < MAX_BUFFERS).then_some(it + 1)).is_ok();
    // SAFETY: CUPTI lends the three places. `malloc` aligns as it needs.
    unsafe {
        *buffer = if has_room { libc::malloc(BUFFER_BYTES).cast() } else { null_mut() };
        (*bytes, *most_records) = (if (*buffer).is_null() { 0 } else { BUFFER_BYTES }, 0);
    }
}

unsafe extern "C" fn complete(
    context: *mut c_void,
    stream: u32,
    buffer: *mut u8,
    _: usize,
    filled: usize,
) {
    let Some(Session { cupti, recorder, .. }) = SESSION.get() else { return };
    let (mut record, mut dropped) = (null_mut(), 0);
    let _ = catch_unwind(move || {
        let Some(mut both) = recorder.lock().ok().filter(|_| foreign::is_enabled()) else { return };
        let (recorder, records) = &mut *both;
        records.clear();
        // SAFETY: the buffer is filled so far, and CUPTI finds the records in it.
        unsafe {
            while filled > 0 && (cupti.next_record)(buffer, filled, &mut record) == 0 {
                records.extend(Record::read(record));
            }
            (cupti.dropped_records)(context, stream, &mut dropped);
        }
        recorder.record(records);
        (0..dropped).for_each(|_| foreign::lose(Loss::Zone));
    });
    if !buffer.is_null() {
        // SAFETY: it is from `request`, and CUPTI is done with it.
        unsafe { libc::free(buffer.cast()) };
        BUFFERS.fetch_sub(1, Relaxed);
    }
}

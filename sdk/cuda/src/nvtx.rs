//! NVTX's ranges as zones and spans, and its marks as messages.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex};

use tickscope::__private::foreign::{
    self, ChildSpan, Fields, Level, Loss, OpenZone, Place, Registration, SiteId,
};

/// The most ranges that are open between threads. A program may forget their ends.
const MAX_STARTED: usize = 1 << 16;

type Pointer = *const c_void;

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version_and_size: [u16; 2],
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: [i32; 2],
    payload: u64,
    text_type: i32,
    text: Pointer,
}

/// The beginning of `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    size: usize,
    table_of_module: unsafe extern "C" fn(c_int, *mut *mut *mut Pointer, *mut u32) -> c_int,
}

/// How a text is given. A registered one is a `CString` of ours.
const BYTES: i32 = 1;
const WIDE: i32 = 2;
const REGISTERED: i32 = 3;
const ATTRIBUTES: i32 = 0;

enum Range {
    Zone(OpenZone),
    Span(#[expect(dead_code, reason = "it ends as it is dropped")] ChildSpan),
}

thread_local! {
    /// The ranges that the thread has pushed, each with its domain.
    static PUSHED: RefCell<Vec<(usize, Range)>> = const { RefCell::new(Vec::new()) };
}
static STARTED: Mutex<BTreeMap<u64, ChildSpan>> = Mutex::new(BTreeMap::new());

/// Lends the text that NVTX was given in one of its forms.
///
/// # Safety
///
/// `given` is null, or has that form.
unsafe fn with_text<T>(form: i32, given: Pointer, lend: impl FnOnce(&str) -> T) -> T {
    // SAFETY: the caller's promise.
    unsafe {
        match form {
            _ if given.is_null() => lend(""),
            ATTRIBUTES => {
                let Attributes { text_type, text, .. } = *given.cast();
                with_text(if text_type == ATTRIBUTES { -1 } else { text_type }, text, lend)
            }
            BYTES | REGISTERED => lend(&CStr::from_ptr(given.cast()).to_string_lossy()),
            WIDE => {
                let letters =
                    std::slice::from_raw_parts(given.cast::<u32>(), libc::wcslen(given.cast()));
                lend(&String::from_iter(
                    letters.iter().filter_map(|&letter| char::from_u32(letter)),
                ))
            }
            _ => lend(""),
        }
    }
}

/// Names go with their events, since programs put numbers into them.
fn site() -> Option<SiteId> {
    static SITE: Registration = Registration::new();
    foreign::site_id(&SITE, Loss::Zone, |define| {
        define(Place { category: b"nvtx", ..Place::default() })
    })
}

fn span(name: &str) -> ChildSpan {
    let mut fields = Fields::default();
    fields.set_name(name);
    ChildSpan::begin(site(), fields)
}

unsafe extern "C" fn domain_mark<const FORM: i32>(_domain: Pointer, given: Pointer) {
    if let Some(site) = site() {
        // SAFETY: NVTX passes the program's argument, here and below.
        unsafe {
            with_text(FORM, given, |text| foreign::message(site, Level::Info, text, None, 0))
        };
    }
}

unsafe extern "C" fn domain_start<const FORM: i32>(_domain: Pointer, given: Pointer) -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    // SAFETY: as above.
    let (id, span) = (LAST.fetch_add(1, Relaxed) + 1, unsafe { with_text(FORM, given, span) });
    if let Ok(mut started) = STARTED.lock() {
        started.insert(id, span);
        // It stays unfinished in the trace.
        std::mem::forget((started.len() > MAX_STARTED).then(|| started.pop_first()));
    }
    id
}

extern "C" fn domain_end(_domain: Pointer, id: u64) {
    drop(STARTED.lock().map(|mut started| started.remove(&id)));
}

unsafe extern "C" fn domain_push<const FORM: i32>(domain: Pointer, given: Pointer) -> c_int {
    // Python's wrappers return before their ranges end, and would cut a zone off.
    static ARE_CALLS_ZONES: LazyLock<bool> =
        LazyLock::new(|| std::env::var_os("TICKSCOPE_PYTHON").is_some());
    let begin = |name: &str| match *ARE_CALLS_ZONES {
        true => Range::Span(span(name)),
        false => {
            let zone = OpenZone::begin(site());
            zone.rename(name);
            Range::Zone(zone)
        }
    };
    // SAFETY: as above.
    let range = unsafe { with_text(FORM, given, begin) };
    let push = |pushed: &RefCell<Vec<_>>| {
        let mut pushed = pushed.try_borrow_mut().ok()?;
        pushed.push((domain.addr(), range));
        Some(pushed.len() as c_int - 1)
    };
    PUSHED.try_with(push).ok().flatten().unwrap_or(-1)
}

extern "C" fn domain_pop(domain: Pointer) -> c_int {
    let pop = |pushed: &RefCell<Vec<(usize, Range)>>| {
        let mut pushed = pushed.try_borrow_mut().ok()?;
        let at = pushed.iter().rposition(|range| range.0 == domain.addr())?;
        if let Range::Zone(zone) = pushed.remove(at).1 {
            zone.end();
        }
        Some(at as c_int)
    };
    PUSHED.try_with(pop).ok().flatten().unwrap_or(-1)
}

/// The handle of a registered text or of a domain, which is the same for equal texts.
unsafe extern "C" fn register<const FORM: i32>(_domain: Pointer, given: Pointer) -> *const c_char {
    static TEXTS: Mutex<BTreeMap<String, CString>> = Mutex::new(BTreeMap::new());
    let Ok(mut texts) = TEXTS.lock() else { return std::ptr::null() };
    let keep = |text: &str| {
        texts.entry(text.into()).or_insert_with(|| CString::new(text).unwrap_or_default()).as_ptr()
    };
    // SAFETY: as above.
    unsafe { with_text(FORM, given, keep) }
}

unsafe extern "C" fn name_thread<const FORM: i32>(thread: u32, given: Pointer) {
    if thread == foreign::thread_id() {
        // SAFETY: as above.
        unsafe { with_text(FORM, given, tickscope::set_thread_name) };
    }
}

/// The form of a function that takes no domain.
macro_rules! plain {
    ($function:expr $(, $parameter:ident: $kind:ty)* => $result:ty) => {{
        unsafe extern "C" fn plain($($parameter: $kind),*) -> $result {
            let function: unsafe extern "C" fn(Pointer $(, $kind)*) -> $result = $function;
            // SAFETY: these are the program's own arguments.
            unsafe { function(std::ptr::null() $(, $parameter)*) }
        }
        plain as Pointer
    }};
}

/// Each copy of NVTX in the program calls this at its first use.
#[unsafe(export_name = "InitializeInjectionNvtx2")]
unsafe extern "C" fn initialize(
    export_table: unsafe extern "C" fn(u32) -> *const Callbacks,
) -> c_int {
    // By the ids in `NvtxCallbackIdCore` and `NvtxCallbackIdCore2`.
    let core = [
        (1, plain!(domain_mark::<ATTRIBUTES>, given: Pointer => ())),
        (2, plain!(domain_mark::<BYTES>, given: Pointer => ())),
        (3, plain!(domain_mark::<WIDE>, given: Pointer => ())),
        (4, plain!(domain_start::<ATTRIBUTES>, given: Pointer => u64)),
        (5, plain!(domain_start::<BYTES>, given: Pointer => u64)),
        (6, plain!(domain_start::<WIDE>, given: Pointer => u64)),
        (7, plain!(domain_end, id: u64 => ())),
        (8, plain!(domain_push::<ATTRIBUTES>, given: Pointer => c_int)),
        (9, plain!(domain_push::<BYTES>, given: Pointer => c_int)),
        (10, plain!(domain_push::<WIDE>, given: Pointer => c_int)),
        (11, plain!(domain_pop => c_int)),
        (14, name_thread::<BYTES> as Pointer),
        (15, name_thread::<WIDE> as Pointer),
    ];
    let domains = [
        (1, domain_mark::<ATTRIBUTES> as Pointer),
        (2, domain_start::<ATTRIBUTES> as Pointer),
        (3, domain_end as Pointer),
        (4, domain_push::<ATTRIBUTES> as Pointer),
        (5, domain_pop as Pointer),
        (10, register::<BYTES> as Pointer),
        (11, register::<WIDE> as Pointer),
        (12, plain!(register::<BYTES>, given: Pointer => *const c_char)),
        (13, plain!(register::<WIDE>, given: Pointer => *const c_char)),
    ];
    // SAFETY: NVTX's first table has its callbacks. A module's table has the place of each function, up to `size`.
    unsafe {
        let Some(callbacks) = export_table(1).as_ref() else { return 0 };
        for (module, functions) in [(1, &core[..]), (5, &domains)] {
            let (mut table, mut size) = (std::ptr::null_mut(), 0);
            if (callbacks.table_of_module)(module, &mut table, &mut size) != 0 {
                functions
                    .iter()
                    .filter(|it| it.0 < size)
                    .for_each(|&(id, function)| **table.add(id as usize) = function);
            }
        }
    }
    1
}

//! Finds CUPTI at run time, and declares what we call of it.
#![allow(unsafe_code)]

use std::ffi::{c_char, c_void};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use libloading::os::unix::{Library, RTLD_LAZY};
use tickscope_imports::Module;

/// The releases whose records have our layouts: those of CUDA 12.5 to 12.9, and of 13.0 to 13.5.
const KNOWN: [RangeInclusive<u32>; 2] = [23..=28, 130_000..=130_599];
const NAMES: [&str; 2] = ["libcupti.so.13", "libcupti.so.12"];

pub const DRIVER_DOMAIN: u32 = 1;
pub const RUNTIME_DOMAIN: u32 = 2;
pub const SYSTEM_THREAD_IDS: u32 = 1;
/// Has a flush also hand over the buffers whose work has not ended.
pub const ALSO_UNFINISHED: u32 = 1;

/// Zero is success.
pub type Status = u32;
pub type RequestBuffer = unsafe extern "C" fn(*mut *mut u8, *mut usize, *mut usize);
pub type CompleteBuffer = unsafe extern "C" fn(*mut c_void, u32, *mut u8, usize, usize);
pub type Subscription = extern "C" fn(*mut c_void, u32, u32, *const c_void);

macro_rules! functions {
    ($($field:ident = $symbol:ident($($parameter:ty),*);)*) => {
        pub struct Cupti {
            $(pub $field: unsafe extern "C" fn($($parameter),*) -> Status,)*
        }

        impl Cupti {
            fn of(library: &Library) -> Result<Cupti, libloading::Error> {
                // SAFETY: these are the types in CUPTI's headers, and the library is never unloaded.
                Ok(unsafe { Cupti { $($field: *library.get(stringify!($symbol).as_bytes())?,)* } })
            }
        }
    };
}

functions! {
    subscribe = cuptiSubscribe(*mut *mut c_void, Subscription, *mut c_void);
    unsubscribe = cuptiUnsubscribe(*mut c_void);
    set_clock = cuptiActivityRegisterTimestampCallback(extern "C" fn() -> u64);
    set_thread_ids = cuptiSetThreadIdType(u32);
    set_buffers = cuptiActivityRegisterCallbacks(RequestBuffer, CompleteBuffer);
    enable = cuptiActivityEnable(u32);
    disable = cuptiActivityDisable(u32);
    enable_driver_call = cuptiActivityEnableDriverApi(u32, u8);
    enable_runtime_call = cuptiActivityEnableRuntimeApi(u32, u8);
    name_of_call = cuptiGetCallbackName(u32, u32, *mut *const c_char);
    next_record = cuptiActivityGetNextRecord(*mut u8, usize, *mut *mut u8);
    dropped_records = cuptiActivityGetNumDroppedRecords(*mut c_void, u32, *mut usize);
    flush = cuptiActivityFlushAll(u32);
}

/// The error says why CUDA is not recorded.
pub fn check(status: Status) -> Result<(), String> {
    match status {
        0 => Ok(()),
        39 => Err("another profiler has CUPTI".into()),
        _ => Err(format!("CUPTI has failed with its error {status}")),
    }
}

/// Where CUPTI may be, the likeliest first: loaded already, beside the program's CUDA, on the loader's path, or in a toolkit.
fn places() -> Vec<PathBuf> {
    let loaded = Vec::from_iter(Module::all().map(|module| PathBuf::from(module.path())));
    let named = |start: &'static str| {
        loaded.iter().filter(move |path| {
            path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(start.as_bytes()))
        })
    };
    let runtimes = named("libcudart.so").filter_map(|path| path.parent());
    let beside = runtimes.flat_map(|folder| [folder.into(), folder.join("../../cuda_cupti/lib")]);
    let toolkit = PathBuf::from(std::env::var_os("CUDA_HOME").unwrap_or("/usr/local/cuda".into()));
    let folders =
        beside.chain([PathBuf::new(), toolkit.join("lib64"), toolkit.join("extras/CUPTI/lib64")]);
    named("libcupti")
        .cloned()
        .chain(folders.flat_map(|folder| NAMES.map(|name| folder.join(name))))
        .collect()
}

impl Cupti {
    /// The error says why CUDA is not recorded.
    pub fn load() -> Result<Cupti, String> {
        // SAFETY: CUPTI is made to be loaded into a program that is starting CUDA.
        let open = |path: &Path| unsafe { Library::open(Some(path), RTLD_LAZY) }.ok();
        let found = places().into_iter().find_map(|path| open(&path));
        let library = std::mem::ManuallyDrop::new(
            found.ok_or("there is no libcupti; put its folder in LD_LIBRARY_PATH")?,
        );
        let mut version = 0;
        // SAFETY: every release has this function, with this type.
        unsafe {
            let get = library.get::<unsafe extern "C" fn(*mut u32) -> Status>(b"cuptiGetVersion");
            check(get.map_err(|error| error.to_string())?(&mut version))?;
        }
        if !KNOWN.iter().any(|known| known.contains(&version)) {
            return Err(format!(
                "CUPTI {version} is unknown; those of CUDA 12.5 to 13.5 are known"
            ));
        }
        Cupti::of(&library).map_err(|error| error.to_string())
    }
}

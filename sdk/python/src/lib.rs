//! `tickscope._core`, the extension module behind the Python package.
//!
//! | Module | Holds |
//! |---|---|
//! | `markup` | What a program writes: `zone`, `instrument_zone`, `plot` and the rest |
//! | `calls` | A zone for every call, through `sys.monitoring` |
//! | `names`, `log` | The names of threads and processes, and log lines |
//! | `hooks` | The GIL and `os._exit`, as the interpreter's calls into the C library show them |
//! | `interpreter` | The few things that PyO3 has no safe form of |

#[cfg_attr(not(Py_3_12), path = "no_calls.rs")]
mod calls;
#[cfg_attr(not(all(target_os = "linux", target_pointer_width = "64")), path = "no_hooks.rs")]
mod hooks;
mod interpreter;
mod log;
mod markup;
mod names;

use pyo3::prelude::*;

#[pymodule(gil_used = false)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::calls::trace_calls;
    #[pymodule_export]
    use crate::markup::{
        Zone, flush, frame, instrument_zone, log, message, plot, set_enabled, set_process_name,
        trigger, zone,
    };

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) {
        crate::interpreter::take_charge_of_process();
        crate::names::name_process_after_script(module.py());
    }
}

//! Points a loaded module's imports at other functions, on 64-bit Linux. The packages for Python and CUDA learn so of calls
//! that have no event.
#![cfg(all(target_os = "linux", target_pointer_width = "64"))]
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use plt_rs::{DynamicLibrary, LoadedLibrary, ProgramHeader};

/// An executable or a library of this process.
pub struct Module(LoadedLibrary<'static>);

impl Module {
    /// All that are loaded now.
    pub fn all() -> impl Iterator<Item = Module> {
        plt_rs::collect_modules().into_iter().map(Module)
    }

    /// The module's path, which is empty for the executable.
    pub fn path(&self) -> &str {
        self.0.name()
    }

    /// Whether some code or data lies in the module.
    pub fn holds(&self, address: *const ()) -> bool {
        self.0.load_headers().any(|segment| self.range(&segment).contains(&address.addr()))
    }

    fn range(&self, segment: &ProgramHeader<'_>) -> Range<usize> {
        let start = self.0.addr() + segment.virtual_addr();
        start..start + segment.memory_size()
    }

    /// Replaces those of some functions that the module imports.
    ///
    /// # Safety
    ///
    /// Each replacement has the type of the function with that name, and stays loaded.
    pub unsafe fn replace_imports(self, replacements: &[(&str, *const ())]) {
        let sealed = self.0.program_headers().find(|it| it.header_type() == libc::PT_GNU_RELRO);
        let (sealed, base) = (sealed.map_or(0..0, |segment| self.range(&segment)), self.0.addr());
        let Ok(imports) = DynamicLibrary::initialize(self.0) else { return };
        for &(name, function) in replacements {
            let Some(import) = imports.try_find_function(name) else { continue };
            let slot = base + import.r_offset as usize;
            // SAFETY: the slot is a pointer in the module's table of imports. The loader seals only the whole pages of that
            // segment, and such a page is sealed again.
            unsafe {
                let size = libc::sysconf(libc::_SC_PAGESIZE) as usize;
                let is_sealed =
                    (sealed.start / size * size..sealed.end / size * size).contains(&slot);
                let protect = |rights| {
                    !is_sealed || libc::mprotect((slot / size * size) as *mut _, size, rights) == 0
                };
                if protect(libc::PROT_READ | libc::PROT_WRITE) {
                    AtomicUsize::from_ptr(slot as *mut usize).store(function as usize, Relaxed);
                    protect(libc::PROT_READ);
                }
            }
        }
    }
}

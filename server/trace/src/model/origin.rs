//! Tells the program's own functions from those of its libraries.

use tickscope_wire::wait::CUT_STACK;

use super::catalog::{Catalog, Site};

/// Whose code a sampled function is. The program's own comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Origin {
    Program,
    /// A crate from a registry, an installed header, or a shared library with no debug information.
    Library,
    /// The language, the C library or the kernel. The time of such a function is better told by who called it.
    Platform,
}

impl Origin {
    pub(crate) fn of(site: &Site) -> Origin {
        const NAMES: [&str; 8] =
            ["std::", "core::", "alloc::", "tickscope", "0x", "__", "_start", CUT_STACK];
        const MODULES: [&str; 8] =
            ["libc.", "libc-", "libm.", "libstdc++", "libgcc", "ld-", "[", "linux-vdso"];
        const SOURCES: [&str; 3] = ["/rustc/", "/lib/rustlib/src/", "/sdk/src/on/"];
        const FOLDERS: [&str; 5] =
            ["/.cargo/registry/", "/.cargo/git/", "/rust/deps/", "/usr/include/", "/usr/lib/"];
        // A method of a built-in type is known by its trait.
        let of_trait = site.name.split_once(" as ").filter(|(of_type, _)| !of_type.contains("::"));
        let name = of_trait.map_or(&*site.name, |(_, name)| name).trim_start_matches(['<', '&']);
        if NAMES.iter().any(|it| name.starts_with(it))
            || MODULES.iter().any(|it| site.category.starts_with(it))
            || SOURCES.iter().any(|it| site.file.contains(it))
        {
            Origin::Platform
        } else if FOLDERS.iter().any(|it| site.file.contains(it))
            || site.file.is_empty()
                && (site.category.contains(".so") || name.starts_with("tokio::"))
        {
            Origin::Library
        } else {
            Origin::Program
        }
    }
}

impl Catalog {
    /// The sites of a stack that are the program's own, the innermost first. A stack that has none gives those
    /// of its libraries, or else all.
    pub(crate) fn own_frames(&self, stack: u64) -> impl Iterator<Item = u32> {
        let origin = |&site: &u32| Origin::of(&self.sites[site as usize]);
        let nearest = self.stack_frames(stack).map(|site| origin(&site)).min();
        self.stack_frames(stack).filter(move |site| Some(origin(site)) == nearest)
    }

    /// The name of the innermost of those.
    pub(crate) fn own_function(&self, stack: u64) -> Option<&str> {
        self.own_frames(stack).next().map(|site| &*self.sites[site as usize].name)
    }
}

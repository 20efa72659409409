//! Names the functions at places in executables and libraries.

use std::fs::File;
use std::path::{Path, PathBuf};

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use object::{Object, ReadCache};
use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_trace::catalog::{Module, Site};

use crate::terminal;

/// The symbolizer keeps all that it has read, so it is replaced after this many binaries.
const MAX_BINARIES: usize = 96;
const MAX_NAME: usize = 1024;

#[derive(Default)]
pub(crate) struct Functions {
    symbolizer: Symbolizer,
    binaries: FxHashSet<PathBuf>,
}

impl Functions {
    /// The function at a place, and then those that were inlined into it. The list is empty if the
    /// file does not tell.
    pub(crate) fn at(&mut self, path: &Path, place: Input<u64>) -> Vec<Site> {
        if self.binaries.insert(path.to_owned()) && self.binaries.len() > MAX_BINARIES {
            *self = Functions::default();
        }
        let look_up = |debug_syms: bool| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(path) });
            self.symbolizer.symbolize_single(&source, place).ok()?.into_sym()
        };
        let site = |name: &str, place: Option<&CodeInfo<'_>>| Site {
            name: name[..name.floor_char_boundary(MAX_NAME)].to_owned(),
            file: place.map_or(String::new(), |place| place.to_path().display().to_string()),
            line: place.and_then(|place| place.line).unwrap_or(0),
            ..Site::default()
        };
        // Debug information may be unreadable, or of another build. The symbols are still right then.
        let (described, symbol) = (look_up(true), look_up(false));
        let Some(best) = described.as_ref().or(symbol.as_ref()) else { return Vec::new() };
        // Line tables alone have a function's name without its module or type. The symbol has both.
        let fuller =
            symbol.as_ref().filter(|it| it.name.contains("::") && !best.name.contains("::"));
        let inlined = best.inlined.iter().map(|it| site(&it.name, it.code_info.as_ref()));
        [site(&fuller.unwrap_or(best).name, best.code_info.as_deref())]
            .into_iter()
            .chain(inlined)
            .collect()
    }
}

/// Names the stacks of allocations from this machine's files, where those are the builds that ran.
pub(crate) fn allocation_namer() -> impl FnMut(&Module, u64) -> Vec<String> {
    let (mut functions, mut checked) = (Functions::default(), FxHashMap::default());
    move |Module { path, build_id, .. }, address| {
        let is_here = *checked.entry((path.clone(), build_id.clone())).or_insert_with(|| {
            let is_here = build_id_of(path.as_ref()).as_ref() == Some(build_id);
            if !is_here {
                terminal::note(format_args!(
                    "warning: the stacks of allocations lack the names in {path}, since that build of it is not on this machine"
                ));
            }
            is_here
        });
        let sites = if is_here {
            functions.at(path.as_ref(), Input::VirtOffset(address))
        } else {
            Vec::new()
        };
        sites.into_iter().map(|site| site.name).collect()
    }
}

/// The build id of a binary in hexadecimal, which is empty for one that has none.
fn build_id_of(path: &Path) -> Option<String> {
    let bytes = ReadCache::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?);
    let id = object::File::parse(&bytes).ok()?.build_id().ok()?.unwrap_or_default();
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}

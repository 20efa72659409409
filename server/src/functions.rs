//! Names the functions at places in executables and libraries.

use std::fs::File;
use std::path::{Path, PathBuf};

use blazesym::MaybeDefault;
use blazesym::symbolize::source::{Elf, Kernel, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use object::{Object, ReadCache};
use rustc_hash::FxHashMap;
use tickscope_trace::Trace;
use tickscope_trace::catalog::{Module, Site};

use crate::terminal;

/// The symbolizer keeps all that it has read, so it is replaced after this many binaries.
const MAX_BINARIES: usize = 96;
const MAX_NAME: usize = 1024;

#[derive(Default)]
pub(crate) struct Functions {
    symbolizer: Symbolizer,
    /// The binaries so far. One whose debug information lies in `.dwo` files has a reader for those.
    binaries: FxHashMap<PathBuf, Option<addr2line::Loader>>,
}

pub(crate) fn shortened(name: &str) -> String {
    name[..name.floor_char_boundary(MAX_NAME)].to_owned()
}

impl Functions {
    /// The function at a place, and then those that were inlined into it. The list is empty if the
    /// file does not tell.
    pub(crate) fn at(&mut self, path: &Path, place: Input<u64>) -> Vec<Site> {
        if self.binaries.len() >= MAX_BINARIES && !self.binaries.contains_key(path) {
            *self = Functions::default();
        }
        let split = self.binaries.entry(path.to_owned()).or_insert_with(|| split_dwarf(path));
        let look_up = |debug_syms: bool| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(path) });
            self.symbolizer.symbolize_single(&source, place).ok()?.into_sym()
        };
        let site = |name: &str, place: Option<&CodeInfo<'_>>| Site {
            name: shortened(name),
            file: place.map_or(String::new(), |place| place.to_path().display().to_string()),
            line: place.and_then(|place| place.line).unwrap_or(0),
            ..Site::default()
        };
        // Debug information may be unreadable, or of another build. The symbols are still right then.
        let (described, symbol) = (look_up(true), look_up(false));
        let Some(best) = described.as_ref().or(symbol.as_ref()) else { return Vec::new() };
        let from_split =
            split.as_ref().and_then(|it| split_frames(it, best.addr + best.offset as u64));
        let mut sites = from_split.unwrap_or_else(|| {
            let inlined = best.inlined.iter().map(|it| site(&it.name, it.code_info.as_ref()));
            [site(&best.name, best.code_info.as_deref())].into_iter().chain(inlined).collect()
        });
        // Line tables alone have a function's name without its module or type. The symbol has both.
        if let Some(symbol) =
            symbol.filter(|it| it.name.contains("::") && !has_path(&sites[0].name))
        {
            sites[0].name = shortened(&symbol.name);
        }
        for site in &mut sites[1..] {
            add_module(site);
        }
        sites
    }

    /// The kernel's function at an address, if this user may know.
    pub(crate) fn in_kernel(&self, address: u64) -> Option<String> {
        let kernel =
            Kernel { vmlinux: MaybeDefault::None, kaslr_offset: Some(0), ..Kernel::default() };
        let found = self.symbolizer.symbolize_single(&kernel.into(), Input::AbsAddr(address));
        Some(shortened(&found.ok()?.into_sym().filter(|it| it.addr != 0)?.name))
    }
}

/// Whether a name tells its module or type, and not only those of its generic arguments.
fn has_path(name: &str) -> bool {
    name.starts_with('<') || name.split('<').next().is_some_and(|name| name.contains("::"))
}

/// Gives an inlined Rust function the module that its file stands for, since line tables have only its last
/// name. Closures are numbered within their function, which is not known, so the line tells them apart.
fn add_module(site: &mut Site) {
    let Some(file) = site.file.strip_suffix(".rs").filter(|_| !has_path(&site.name)) else {
        return;
    };
    let (package, within) =
        file.rsplit_once("/src/").unwrap_or(("", file.rsplit('/').next().unwrap_or(file)));
    let package = package.rsplit('/').next().unwrap_or_default().split('-');
    let package = Vec::from_iter(package.take_while(|word| !word.contains('.'))).join("_");
    let (package, within) =
        within.strip_prefix("bin/").map_or((&*package, within), |within| ("", within));
    let modules = [package].into_iter().chain(within.split('/'));
    let mut path =
        Vec::from_iter(modules.filter(|name| !["", "lib", "main", "mod"].contains(name)));
    path.push(&site.name);
    let line = if site.name.starts_with('{') { format!(":{}", site.line) } else { String::new() };
    site.name = shortened(&(path.join("::").replace('-', "_") + &line));
}

/// A reader for a binary that was built with split DWARF.
fn split_dwarf(path: &Path) -> Option<addr2line::Loader> {
    let bytes = ReadCache::new(File::open(path).ok()?);
    // The index of addresses is what the `.dwo` files need from the binary.
    object::File::parse(&bytes).ok()?.section_by_name(".debug_addr")?;
    addr2line::Loader::new(path).ok()
}

fn split_frames(loader: &addr2line::Loader, address: u64) -> Option<Vec<Site>> {
    let (mut frames, mut sites) = (loader.find_frames(address).ok()?, Vec::new());
    while let Some(addr2line::Frame { function, location, .. }) = frames.next().ok()? {
        let (file, line) = location.map_or((None, None), |place| (place.file, place.line));
        let (name, file) =
            (shortened(&function?.demangle().ok()?), file.unwrap_or_default().into());
        sites.insert(0, Site { name, file, line: line.unwrap_or(0), ..Site::default() });
    }
    (sites.len() > 1).then_some(sites)
}

/// Names the sampled functions anew whose debug files have come to this machine since the recording.
pub(crate) fn with_late_names(trace: Trace) -> Trace {
    let (mut functions, mut is_same_build) = (Functions::default(), FxHashMap::default());
    let modules = trace.catalog().processes.iter().flat_map(|process| &process.modules);
    let mut by_name = FxHashMap::<_, Option<Module>>::default();
    for module in modules.filter(|module| module.is_sampled()) {
        let name = module.path.rsplit('/').next().unwrap_or_default().to_owned();
        // A stack frame has only the file's name, which two builds may share.
        by_name
            .entry(name)
            .or_insert(Some(module.clone()))
            .take_if(|it| it.build_id != module.build_id);
    }
    if by_name.is_empty() {
        return trace;
    }
    trace.with_functions(|site| {
        let module = by_name
            .get(&site.category)
            .filter(|_| site.file.is_empty() && site.line > 0)?
            .as_ref()?;
        let is_here = || build_id_of(module.path.as_ref()).as_ref() == Some(&module.build_id);
        is_same_build.entry(site.category.clone()).or_insert_with(is_here).then_some(())?;
        let sites = functions.at(module.path.as_ref(), Input::FileOffset(site.line.into()));
        sites.first().filter(|first| !first.file.is_empty())?;
        Some(sites.into_iter().map(|new| Site { category: site.category.clone(), ..new }).collect())
    })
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
pub(crate) fn build_id_of(path: &Path) -> Option<String> {
    let bytes = ReadCache::new(File::open(Some(path).filter(|path| path.is_file())?).ok()?);
    let id = object::File::parse(&bytes).ok()?.build_id().ok()?.unwrap_or_default();
    Some(id.iter().map(|byte| format!("{byte:02x}")).collect())
}

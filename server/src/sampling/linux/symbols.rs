//! Names the functions of stacks, and numbers them for one stream.

use std::path::PathBuf;
use std::sync::Arc;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Symbolizer};
use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::meta::{Definition, Site, Stack};

use super::unwind::Frame;

/// The names of a whole run, and what each process gets even past that. Past both, a new stack
/// counts as the part of it that is known.
const MAX_BYTES: usize = 96 << 20;
const OWN_BYTES: usize = 32 << 10;
/// The symbolizer keeps all that it has read, so it is replaced after this many binaries.
const MAX_BINARIES: usize = 96;
const MAX_NAME: usize = 1024;

pub struct Symbols {
    symbolizer: Symbolizer,
    /// What the names of all streams take.
    bytes: usize,
    binaries: FxHashSet<Arc<PathBuf>>,
}

/// What one stream has defined.
#[derive(Default)]
pub struct Dictionary {
    /// Those that are not sent yet.
    pub new: Vec<Definition>,
    sites: FxHashMap<Site, u32>,
    /// A frame's function, and then those that were inlined into it.
    frames: FxHashMap<Frame, Vec<u32>>,
    stacks: FxHashMap<Stack, u32>,
    bytes: usize,
}

impl Dictionary {
    pub fn site(&mut self, site: Site) -> u32 {
        let next = self.sites.len() as u32 + 1;
        *self.sites.entry(site).or_insert_with_key(|site| {
            self.bytes += size_of::<Site>() + site.name.len() + site.file.len();
            self.new.push(Definition::Site(next, site.clone()));
            next
        })
    }

    /// A process that runs another program has other code at the same places.
    pub fn forget_frames(&mut self) {
        self.frames.clear();
    }
}

impl Symbols {
    pub fn new() -> Symbols {
        Symbols { symbolizer: Symbolizer::new(), bytes: 0, binaries: FxHashSet::default() }
    }

    /// The number of a stack, and the site of its innermost function.
    pub fn stack(&mut self, frames: &[Frame], known: &mut Dictionary) -> (u32, u32) {
        let (before, had_room) = (known.bytes, self.bytes < MAX_BYTES);
        let found = self.look_up(frames, known, had_room || known.bytes < OWN_BYTES);
        self.bytes += known.bytes - before;
        if had_room && self.bytes >= MAX_BYTES {
            crate::terminal::note(
                "warning: the samples have too many names; new stacks are cut short from here on",
            );
        }
        found
    }

    fn look_up(&mut self, frames: &[Frame], known: &mut Dictionary, has_room: bool) -> (u32, u32) {
        let mut innermost = (0, 0);
        for frame in frames.iter().rev() {
            if !known.frames.contains_key(frame) && has_room {
                self.binaries.extend(frame.file.clone());
                if self.binaries.len() > MAX_BINARIES {
                    (self.symbolizer, self.binaries) = Default::default();
                }
                let functions = self.functions(frame);
                known.bytes += 32;
                let sites = functions.into_iter().map(|site| known.site(site)).collect();
                known.frames.insert(frame.clone(), sites);
            }
            let Some(sites) = known.frames.get(frame) else { break };
            for &site in sites {
                let (stack, next) =
                    (Stack { caller: innermost.0, site }, known.stacks.len() as u32 + 1);
                if !known.stacks.contains_key(&stack) && has_room {
                    known.bytes += 32;
                    known.stacks.insert(stack, next);
                    known.new.push(Definition::Stack(next, stack));
                }
                let Some(&number) = known.stacks.get(&stack) else { return innermost };
                innermost = (number, site);
            }
        }
        innermost
    }

    fn functions(&self, Frame { file, offset }: &Frame) -> Vec<Site> {
        let Some(path) = file else {
            return vec![Site { name: format!("{offset:#x}"), ..Site::default() }];
        };
        let module = path.file_name().unwrap_or_default().to_string_lossy();
        let site = |name: &str, place: Option<&CodeInfo<'_>>| Site {
            name: name[..name.floor_char_boundary(MAX_NAME)].to_owned(),
            category: module.to_string(),
            file: place.map_or(String::new(), |place| place.to_path().display().to_string()),
            line: place.and_then(|place| place.line).unwrap_or(0),
            color: None,
        };
        let look_up = |debug_syms: bool| {
            let source = Source::Elf(Elf { debug_syms, ..Elf::new(&**path) });
            self.symbolizer.symbolize_single(&source, Input::FileOffset(*offset)).ok()?.into_sym()
        };
        let Some(symbol) = (path.is_absolute() && path.is_file()).then(|| look_up(true)).flatten()
        else {
            return vec![site(&format!("{module}+{offset:#x}"), None)];
        };
        // Line tables alone have a function's name without its module or type. The symbol has both.
        let fuller =
            look_up(false).filter(|other| other.name.contains("::") && !symbol.name.contains("::"));
        let inlined =
            symbol.inlined.iter().map(|inlined| site(&inlined.name, inlined.code_info.as_ref()));
        [site(&fuller.as_ref().unwrap_or(&symbol).name, symbol.code_info.as_deref())]
            .into_iter()
            .chain(inlined)
            .collect()
    }
}

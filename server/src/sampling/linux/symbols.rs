//! Names the functions of stacks, and numbers them for one stream.

use blazesym::symbolize::Input;
use rustc_hash::FxHashMap;
use tickscope_wire::meta::{Definition, Site, Stack};

use super::binary::VDSO;
use super::record::StackFrame;
use crate::functions::Functions;

/// The most bytes of names in a whole run. Each process gets `OWN_BYTES` even past that. Past both,
/// a new stack counts as the part of it that is known.
const MAX_BYTES: usize = 96 << 20;
const OWN_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Symbols {
    functions: Functions,
    /// What the names of all streams take.
    bytes: usize,
}

/// What one stream has defined.
#[derive(Default)]
pub(super) struct Dictionary {
    /// The definitions that are not sent yet.
    pub new: Vec<Definition>,
    sites: FxHashMap<Site, u32>,
    /// A frame's function, and then those that were inlined into it.
    frames: FxHashMap<StackFrame, Vec<u32>>,
    stacks: FxHashMap<Stack, u32>,
    bytes: usize,
}

impl Dictionary {
    pub(super) fn site(&mut self, site: Site) -> u32 {
        let next = self.sites.len() as u32 + 1;
        *self.sites.entry(site).or_insert_with_key(|site| {
            self.bytes += size_of::<Site>() + site.name.len() + site.file.len();
            self.new.push(Definition::Site(next, site.clone()));
            next
        })
    }

    /// Forgets the functions at all places, since a process that runs another program has other
    /// code there.
    pub(super) fn forget_frames(&mut self) {
        self.frames.clear();
    }
}

impl Symbols {
    /// The number of a stack, and the site of its innermost function.
    pub(super) fn stack(&mut self, frames: &[StackFrame], known: &mut Dictionary) -> (u32, u32) {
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

    fn look_up(
        &mut self,
        frames: &[StackFrame],
        known: &mut Dictionary,
        has_room: bool,
    ) -> (u32, u32) {
        let mut innermost = (0, 0);
        for frame in frames.iter().rev() {
            if !known.frames.contains_key(frame) && has_room {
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

    fn functions(&mut self, StackFrame { file, offset }: &StackFrame) -> Vec<Site> {
        let Some(file) = file else {
            return vec![Site { name: format!("{offset:#x}"), ..Site::default() }];
        };
        let named = file.path().map(|path| self.functions.at(&path, Input::FileOffset(*offset)));
        let mut sites = named.unwrap_or_default();
        // The vdso names only its entries, which jump on. The rest counts for the function that called it.
        if sites.is_empty() && (file.name.as_bytes() != VDSO || !file.is_found()) {
            sites.push(Site { name: format!("{}+{offset:#x}", file.name), ..Site::default() });
        }
        sites.into_iter().map(|site| Site { category: file.name.clone(), ..site }).collect()
    }
}

//! Names the functions of stacks, and numbers them for one stream.

use std::sync::Arc;

use blazesym::symbolize::Input;
use rustc_hash::{FxHashMap, FxHashSet};
use tickscope_wire::meta::{Definition, Module, Site, Stack};
use tickscope_wire::wait::{CUT_STACK, KERNEL, KERNEL_MODULE, Reason};

use super::binary::{BinaryFile, VDSO};
use super::perf_map::PerfMap;
use super::reasons;
use super::record::{CallStack, StackFrame};
use crate::functions::{self, Functions};

/// The most bytes of names in a whole run. Each process gets `OWN_BYTES` even past that. Past both,
/// a new stack counts as the part of it that is known.
const MAX_BYTES: usize = 96 << 20;
const OWN_BYTES: usize = 32 << 10;

/// Only so many of the innermost functions of the program can tell why it is blocked.
const TELLING_FRAMES: usize = 4;

#[derive(Default)]
pub(super) struct Symbols {
    functions: Functions,
    /// The function at each address in the kernel, if this user may know it, and the reason that it tells.
    kernel: FxHashMap<u64, (Option<Arc<str>>, Option<Reason>)>,
    /// What the names of all streams take.
    bytes: usize,
}

/// The number of a stack, and the site of its innermost function.
#[derive(Clone, Copy, Default)]
pub(super) struct Named {
    pub stack: u32,
    pub site: u32,
}

/// What one stream has defined.
#[derive(Default)]
pub(super) struct Dictionary {
    /// The definitions that are not sent yet.
    pub new: Vec<Definition>,
    pub perf_map: PerfMap,
    sites: FxHashMap<Site, u32>,
    /// For each site from the first on: the reason that its name tells.
    reasons: Vec<Option<Reason>>,
    /// A frame's function, and then those that were inlined into it.
    frames: FxHashMap<StackFrame, Vec<u32>>,
    /// The sites that have only a name and a category.
    plain_sites: FxHashMap<(&'static str, Arc<str>), u32>,
    stacks: FxHashMap<Stack, u32>,
    /// The binaries that have been found to lack debug information.
    bare: FxHashSet<Arc<BinaryFile>>,
    bytes: usize,
    /// Whether new stacks are refused.
    is_full: bool,
}

impl Dictionary {
    pub(super) fn site(&mut self, site: Site) -> u32 {
        let next = self.sites.len() as u32 + 1;
        *self.sites.entry(site).or_insert_with_key(|site| {
            self.bytes += size_of::<Site>() + site.name.len() + site.file.len();
            self.new.push(Definition::Site(next, site.clone()));
            self.reasons.push(reasons::of_function(&site.name));
            next
        })
    }

    pub(super) fn plain_site(&mut self, category: &'static str, name: impl Into<Arc<str>>) -> u32 {
        let key = (category, name.into());
        self.plain_sites.get(&key).copied().unwrap_or_else(|| {
            let site = self.site(Site {
                name: (*key.1).into(),
                category: category.into(),
                ..Site::default()
            });
            *self.plain_sites.entry(key).or_insert(site)
        })
    }

    /// The stack in which `caller` has called `site`. With no room, it is the caller's if that is new.
    fn call(&mut self, caller: Named, site: u32) -> Option<Named> {
        let (stack, next) = (Stack { caller: caller.stack, site }, self.stacks.len() as u32 + 1);
        if let Some(&stack) = self.stacks.get(&stack) {
            return Some(Named { stack, site });
        }
        (!self.is_full).then(|| {
            self.bytes += 32;
            self.stacks.insert(stack, next);
            self.new.push(Definition::Stack(next, stack));
            Named { stack: next, site }
        })
    }

    /// The stack of time in a kernel that may not be sampled.
    pub(super) fn hidden_kernel(&mut self) -> Named {
        let site = self.plain_site(KERNEL_MODULE, KERNEL);
        self.call(Named::default(), site).unwrap_or_default()
    }

    /// Forgets the functions at all places, since a process that runs another program has other
    /// code there.
    pub(super) fn forget_frames(&mut self) {
        self.frames.clear();
    }

    /// Tells where a binary lies, so that a debug file that comes later can name its functions.
    fn note_bare(&mut self, file: &Arc<BinaryFile>) {
        if self.bare.insert(file.clone())
            && let Some((path, readable)) = file.first_path().zip(file.path())
            && let Some(build_id) = functions::build_id_of(&readable).filter(|id| !id.is_empty())
        {
            let path = path.display().to_string();
            self.new.push(Definition::Module(Module { path, build_id, start: 0, end: 0, bias: 0 }));
        }
    }
}

impl Symbols {
    /// Names the stack of a sample, with the kernel's part of it.
    pub(super) fn sample(&mut self, stack: &CallStack, known: &mut Dictionary) -> Named {
        self.name(stack, &stack.in_kernel, known).0
    }

    /// Names the stack of a thread that blocks. The kernel's part of it only tells the reason.
    pub(super) fn wait(&mut self, stack: &CallStack, known: &mut Dictionary) -> (Named, Reason) {
        let (named, by_program) = self.name(stack, &[], known);
        let is_named = stack.in_kernel.first().is_some_and(|&it| self.in_kernel(it).0.is_some());
        let by_kernel = stack.in_kernel.iter().find_map(|&address| self.in_kernel(address).1);
        (named, if is_named { by_kernel } else { by_program }.unwrap_or(Reason::Other))
    }

    /// Also returns the reason that the program's innermost functions tell.
    fn name(
        &mut self,
        stack: &CallStack,
        in_kernel: &[u64],
        known: &mut Dictionary,
    ) -> (Named, Option<Reason>) {
        let (before, had_room) = (known.bytes, self.bytes < MAX_BYTES);
        known.is_full = !had_room && known.bytes >= OWN_BYTES;
        let sites = self.sites(stack, in_kernel, known);
        let mut innermost = Named::default();
        for &site in &sites {
            let Some(inner) = known.call(innermost, site) else { break };
            innermost = inner;
        }
        self.bytes += known.bytes - before;
        if had_room && self.bytes >= MAX_BYTES {
            crate::terminal::note(
                "warning: the samples have too many names; new stacks are cut short from here on",
            );
        }
        let mut telling = sites.iter().rev().take(TELLING_FRAMES);
        (innermost, telling.find_map(|&site| known.reasons[site as usize - 1]))
    }

    /// The sites of a stack, the outermost first. With no room, they end before the first that is new.
    fn sites(&mut self, stack: &CallStack, in_kernel: &[u64], known: &mut Dictionary) -> Vec<u32> {
        let mut sites = Vec::with_capacity(2 * stack.frames.len());
        sites.extend(stack.is_cut.then(|| known.plain_site("", CUT_STACK)));
        for frame in stack.frames.iter().rev() {
            match (known.frames.get(frame), &frame.file) {
                (Some(known), _) => sites.extend(known),
                _ if known.is_full => return sites,
                // Other code may come to lie at this address, so it is looked up each time.
                (None, None) => {
                    let name = known.perf_map.name(frame.offset).map(functions::shortened);
                    let name = name.unwrap_or_else(|| format!("{:#x}", frame.offset));
                    sites.push(known.plain_site("", name));
                }
                (None, Some(file)) => {
                    let new = self.functions_at(file, frame.offset, known);
                    sites.extend(&new);
                    known.bytes += 32;
                    known.frames.insert(frame.clone(), new);
                }
            }
        }
        for &address in in_kernel.iter().rev() {
            let name = self.in_kernel(address).0.clone().unwrap_or_else(|| KERNEL.into());
            let site = known.plain_site(KERNEL_MODULE, name);
            sites.extend((sites.last() != Some(&site)).then_some(site));
        }
        sites
    }

    fn in_kernel(&mut self, address: u64) -> &(Option<Arc<str>>, Option<Reason>) {
        self.kernel.entry(address).or_insert_with(|| {
            let name = self.functions.in_kernel(address);
            (name.as_deref().map(Arc::from), name.as_deref().and_then(reasons::of_function))
        })
    }

    fn functions_at(
        &mut self,
        file: &Arc<BinaryFile>,
        offset: u64,
        known: &mut Dictionary,
    ) -> Vec<u32> {
        let named = file.path().map(|path| self.functions.at(&path, Input::FileOffset(offset)));
        let mut sites = named.unwrap_or_default();
        // The vdso names only its entries, which jump on. The rest counts for the function that called it.
        if sites.is_empty() && (file.name.as_bytes() != VDSO || !file.is_found()) {
            sites.push(Site { name: format!("{}+{offset:#x}", file.name), ..Site::default() });
        }
        if let [Site { file: source, line, .. }] = &mut sites[..]
            && source.is_empty()
        {
            // With no file, the line holds the offset.
            *line = offset.try_into().unwrap_or(0);
            known.note_bare(file);
        }
        sites
            .into_iter()
            .map(|site| known.site(Site { category: file.name.clone(), ..site }))
            .collect()
    }
}

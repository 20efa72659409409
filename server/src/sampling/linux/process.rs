//! What one process has mapped, and the walk of its copied stacks by their `.eh_frame` tables.

use std::cell::OnceCell;
use std::fs::File;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use framehop::{
    CacheNative, ExplicitModuleSectionInfo, MayAllocateDuringUnwind, Module, UnwindRegsNative,
    Unwinder as _, UnwinderNative,
};
use object::{Object, ObjectSection, ObjectSegment, ReadCache, SegmentFlags};
use rustc_hash::FxHashMap;

use super::binary::BinaryFile;
use super::record::{CallStack, Occasion, Registers, Snapshot, StackFrame};

const MAX_STACK_FRAMES: usize = 256;

pub(super) type Cache = CacheNative<MayAllocateDuringUnwind>;

pub(super) struct Binary {
    pub file: Arc<BinaryFile>,
    /// The unwind tables, which are read when a sample first needs them.
    tables: OnceCell<Option<Tables>>,
}

impl Binary {
    pub(super) fn new(file: BinaryFile) -> Binary {
        Binary { file: file.into(), tables: OnceCell::new() }
    }
}

struct Tables {
    sections: ExplicitModuleSectionInfo<Rc<[u8]>>,
    /// The bytes of each segment of code in the file, and its address as linked.
    code: Vec<(Range<u64>, u64)>,
}

#[derive(Clone)]
pub(super) struct Mapping {
    pub range: Range<u64>,
    pub offset: u64,
    pub binary: Rc<Binary>,
}

#[derive(Default)]
pub(super) struct Process {
    /// The threads that have been seen; a mere count would go wrong with one lost record. Each has
    /// the perf event that samples it on each processor, because a thread that began while we
    /// attached may have inherited a second.
    pub threads: FxHashMap<u32, FxHashMap<(u32, Occasion), u64>>,
    /// The mappings, in the order of their starts.
    mappings: Vec<Mapping>,
    /// The unwinder, which is made anew once the mappings have changed.
    walker: Option<UnwinderNative<Rc<[u8]>, MayAllocateDuringUnwind>>,
}

/// The return addresses of a stack, the innermost first, and whether its outermost is among them.
struct Walk {
    addresses: Vec<u64>,
    is_whole: bool,
    /// The address at which the walk needed more of the stack than was copied.
    beyond_copy: Option<u64>,
}

impl Process {
    /// A process with one thread, and with the mappings of its `parent`.
    pub(super) fn new(tid: u32, parent: Option<&Process>) -> Process {
        let mappings = parent.map(|parent| parent.mappings.clone()).unwrap_or_default();
        Process {
            threads: [(tid, FxHashMap::default())].into_iter().collect(),
            mappings,
            walker: None,
        }
    }

    /// Adds a mapping. What it covers of older ones is gone, and their rest stays.
    pub(super) fn map(&mut self, new: Mapping) {
        let Range { start, end } = new.range;
        let overlaps = |old: &mut Mapping| old.range.start < end && start < old.range.end;
        for old in self.mappings.extract_if(.., overlaps).collect::<Vec<_>>() {
            let after = old.offset.wrapping_add(end - old.range.start);
            let rests = [(old.range.start..start, old.offset), (end..old.range.end, after)];
            let rests = rests.into_iter().filter(|(range, _)| !range.is_empty());
            self.mappings.extend(rests.map(|(range, offset)| Mapping {
                range,
                offset,
                ..old.clone()
            }));
        }
        self.mappings.push(new);
        self.mappings.sort_by_key(|mapping| mapping.range.start);
        self.walker = None;
    }

    pub(super) fn unwind(&mut self, snapshot: &Snapshot, cache: &mut Cache) -> CallStack {
        let in_kernel = snapshot.in_kernel.clone();
        let Some(registers) = snapshot.registers else {
            return CallStack { in_kernel, ..CallStack::default() };
        };
        let mut walk = self.walk(registers, &snapshot.stack, cache);
        self.extend(&mut walk, registers, snapshot);
        CallStack { in_kernel, ..self.place(&walk) }
    }

    /// The stack of a blocked thread, from its stack pointer, its instruction pointer and its `memory`.
    pub(super) fn unwind_blocked(
        &mut self,
        pointers: [u64; 2],
        stack: &[u8],
        memory: &File,
        cache: &mut Cache,
    ) -> CallStack {
        let walk = self.walk_without_frame_pointer(pointers, stack, memory, cache);
        self.place(&walk)
    }

    fn walk(&mut self, registers: Registers, stack: &[u8], cache: &mut Cache) -> Walk {
        #[cfg(target_arch = "x86_64")]
        let ([.., top, here], start) =
            (registers, UnwindRegsNative::new(registers[2], registers[1], registers[0]));
        #[cfg(target_arch = "aarch64")]
        let ([.., top, here], start) =
            (registers, UnwindRegsNative::new(registers[1], registers[2], registers[0]));

        let Process { mappings, walker, .. } = self;
        let walker = walker.get_or_insert_with(|| {
            let mut walker = UnwinderNative::new();
            for module in mappings.iter().filter_map(Mapping::module) {
                walker.add_module(module);
            }
            walker
        });
        let mut read = |address: u64| word_at(stack, top, address).ok_or(());
        let (mut steps, mut addresses) =
            (walker.iter_frames(here, start, cache, &mut read), Vec::new());
        let (is_whole, beyond_copy) = loop {
            match steps.next() {
                Ok(None) => break (true, None),
                Err(framehop::Error::CouldNotReadStack(address)) => break (false, Some(address)),
                // An address that is in no code means that the walk has gone astray.
                Ok(Some(step))
                    if addresses.len() < MAX_STACK_FRAMES
                        && (addresses.is_empty() || find(mappings, step.address()).is_some()) =>
                {
                    addresses.push(step.address())
                }
                _ => break (false, None),
            }
        };
        Walk { addresses, is_whole, beyond_copy }
    }

    /// Goes on from the end of the stack's copy by the frame pointers, if those lead to the very frame that is
    /// missing. Otherwise they would skip callers in silence.
    fn extend(&self, walk: &mut Walk, registers: Registers, snapshot: &Snapshot) {
        let (Some(missing), [.., top, _]) = (walk.beyond_copy, registers) else { return };
        let chain = snapshot.by_frame_pointers.get(1..).unwrap_or_default();
        let pointers =
            std::iter::successors(Some(registers[0]), |&it| word_at(&snapshot.stack, top, it));
        let Some(joint) = pointers.take(chain.len()).position(|it| missing.wrapping_sub(it) <= 8)
        else {
            return;
        };
        let callers = chain[joint..].iter().map_while(|&it| Some((it, find(&self.mappings, it)?)));
        for (address, mapping) in callers {
            walk.addresses.push(address);
            // The C library begins each thread, and mostly has no frame pointers to go further by.
            walk.is_whole = ["libc.", "libc-", "ld-musl"]
                .iter()
                .any(|it| mapping.binary.file.name.starts_with(it));
        }
    }

    /// Tells the addresses as places in files.
    fn place(&self, walk: &Walk) -> CallStack {
        let frame = |(depth, &address): (usize, &u64)| {
            // A return address lies behind its call.
            let address = address - u64::from(depth > 0);
            match find(&self.mappings, address).filter(|it| !it.binary.file.is_anonymous()) {
                Some(Mapping { range, offset, binary }) => StackFrame {
                    file: Some(binary.file.clone()),
                    offset: address - range.start + offset,
                },
                None => StackFrame { file: None, offset: address },
            }
        };
        let frames = walk.addresses.iter().enumerate().map(frame).collect();
        CallStack { frames, is_cut: !walk.is_whole, ..CallStack::default() }
    }

    /// Walks a stack of which only the top and the instruction pointer are known. A function that finds its
    /// caller by the frame pointer has that point at a word just below a return address, so those are tried.
    #[cfg(target_arch = "x86_64")]
    fn walk_without_frame_pointer(
        &mut self,
        [top, here]: [u64; 2],
        stack: &[u8],
        memory: &File,
        cache: &mut Cache,
    ) -> Walk {
        const NOWHERE: u64 = 1 << 62;
        const MOST_WORDS: usize = 1024;
        let known = self.walk([NOWHERE, top, here], stack, cache);
        let Some(&stuck) = known.addresses.last().filter(|_| !known.is_whole) else { return known };
        let words = stack.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word));
        for (pointer, address) in (top..).step_by(8).zip(words.skip(1)).take(MOST_WORDS) {
            // Earlier calls have left return addresses too.
            if !known.addresses.contains(&address) && self.may_have_called(address, stuck, memory) {
                let walk = self.walk([pointer, top, here], stack, cache);
                if walk.addresses.get(known.addresses.len()) == Some(&address) {
                    return walk;
                }
            }
        }
        known
    }

    /// Whether the instruction before a return address may have called the function that `place` is in.
    #[cfg(target_arch = "x86_64")]
    fn may_have_called(&self, return_address: u64, place: u64, memory: &File) -> bool {
        use std::os::unix::fs::FileExt;
        const LONG_FUNCTION: u64 = 16 << 10;
        let (Some(caller), mut code) = (find(&self.mappings, return_address), [0; 7]) else {
            return false;
        };
        if memory.read_exact_at(&mut code, return_address - 7).is_err() {
            return false;
        }
        let named = return_address
            .wrapping_add_signed(i32::from_le_bytes([code[3], code[4], code[5], code[6]]).into());
        let mut target = named.to_ne_bytes();
        match code {
            // A call into another module leads to a stub first.
            [_, _, 0xe8, ..] if caller.range.contains(&named) && !caller.range.contains(&place) => {
                return true;
            }
            [_, _, 0xe8, ..] => {}
            [_, 0xff, 0x15, ..] if memory.read_exact_at(&mut target, named).is_ok() => {}
            // The target of a call through a register is gone.
            _ => {
                return [0, 1, 3, 4, 5]
                    .iter()
                    .any(|&at| code[at] == 0xff && code[at + 1] & 0x38 == 0x10);
            }
        }
        place.wrapping_sub(u64::from_ne_bytes(target)) < LONG_FUNCTION
    }

    /// Without the link register, nothing tells the caller.
    #[cfg(target_arch = "aarch64")]
    fn walk_without_frame_pointer(
        &mut self,
        [_, here]: [u64; 2],
        _: &[u8],
        _: &File,
        _: &mut Cache,
    ) -> Walk {
        Walk { addresses: vec![here], is_whole: false, beyond_copy: None }
    }
}

/// Reads from the copy of a stack whose top lay at `top`.
fn word_at(stack: &[u8], top: u64, address: u64) -> Option<u64> {
    Some(u64::from_ne_bytes(*stack.get(address.wrapping_sub(top) as usize..)?.first_chunk()?))
}

fn find(mappings: &[Mapping], address: u64) -> Option<&Mapping> {
    let below = &mappings[..mappings.partition_point(|mapping| mapping.range.start <= address)];
    below.last().filter(|mapping| mapping.range.contains(&address))
}

impl Mapping {
    fn module(&self) -> Option<Module<Rc<[u8]>>> {
        let tables =
            self.binary.tables.get_or_init(|| Tables::read(&self.binary.file.path()?)).as_ref()?;
        let mapped = self.offset..self.offset.saturating_add(self.range.end - self.range.start);
        let (bytes, linked) = tables
            .code
            .iter()
            .find(|(bytes, _)| bytes.start < mapped.end && mapped.start < bytes.end)?;
        let base = self
            .range
            .start
            .wrapping_sub(self.offset)
            .wrapping_add(bytes.start)
            .wrapping_sub(*linked);
        Some(Module::new(String::new(), self.range.clone(), base, tables.sections.clone()))
    }
}

impl Tables {
    fn read(path: &Path) -> Option<Tables> {
        let bytes = ReadCache::new(File::open(path).ok()?);
        let file = object::File::parse(&bytes).ok()?;
        let range = |name: &str| {
            file.section_by_name(name)
                .map(|section| section.address()..section.address().saturating_add(section.size()))
        };
        let data = |name: &str| Some(file.section_by_name(name)?.data().ok()?.into());
        let sections = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: data(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: data(".eh_frame_hdr"),
            ..Default::default()
        };
        let code = file.segments().filter(|segment| matches!(segment.flags(), SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_X != 0));
        let code = code
            .map(|segment| (segment.file_range(), segment.address()))
            .map(|((start, len), address)| (start..start.saturating_add(len), address));
        Some(Tables { sections, code: code.collect() })
    }
}

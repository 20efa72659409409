//! Follows what each process has mapped, and walks its copied stacks by their `.eh_frame` tables.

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

use super::binary::{BinaryFile, FileId};
use super::record::{Record, Registers, StackFrame, What};

const MAX_STACK_FRAMES: usize = 256;
/// Past this many binaries, those that no process has mapped are forgotten.
const KEPT_BINARIES: usize = 256;

struct Binary {
    file: Arc<BinaryFile>,
    /// The unwind tables, which are read when a sample first needs them.
    tables: OnceCell<Option<Tables>>,
}

struct Tables {
    sections: ExplicitModuleSectionInfo<Rc<[u8]>>,
    /// The bytes of each segment of code in the file, and its address as linked.
    code: Vec<(Range<u64>, u64)>,
}

#[derive(Clone)]
struct Mapping {
    range: Range<u64>,
    offset: u64,
    binary: Rc<Binary>,
}

#[derive(Default)]
struct Process {
    /// The threads that have been seen; a mere count would go wrong with one lost record. Each has
    /// the perf event that samples it on each processor, because a thread that began while we
    /// attached may have inherited a second.
    threads: FxHashMap<u32, FxHashMap<u32, u64>>,
    /// The mappings, in the order of their starts.
    mappings: Vec<Mapping>,
    /// The unwinder, which is made anew once the mappings have changed.
    walker: Option<UnwinderNative<Rc<[u8]>, MayAllocateDuringUnwind>>,
}

#[derive(Default)]
pub(super) struct Unwinder {
    processes: FxHashMap<u32, Process>,
    binaries: FxHashMap<FileId, Rc<Binary>>,
    cache: CacheNative<MayAllocateDuringUnwind>,
}

impl Unwinder {
    /// Whether a process is being sampled.
    pub(super) fn knows(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    /// Returns the record, with a sample's stack unwound. `None` for a sample that is taken twice.
    pub(super) fn take(&mut self, record: Record) -> Option<Record> {
        let Record { pid, tid, cpu, .. } = record;
        let alone = || FxHashMap::from_iter([(tid, FxHashMap::default())]);
        match &record.what {
            What::Sample { event, registers, stack } => {
                let process = self.processes.entry(pid).or_default();
                if process.threads.entry(tid).or_default().entry(cpu).or_insert(*event) != event {
                    return None;
                }
                let frames =
                    registers.map(|registers| process.walk(registers, stack, &mut self.cache));
                return Some(Record { what: What::Stack(frames.unwrap_or_default()), ..record });
            }
            &What::Map { start, len, offset, ref file } => {
                if self.binaries.len() >= KEPT_BINARIES {
                    self.binaries.retain(|_, binary| Rc::strong_count(binary) > 1);
                }
                // A process that ended too soon to show the file must not hide it from the next.
                let known =
                    self.binaries.get(file).filter(|it| it.file.is_found() || file.inode == 0);
                let binary = known.cloned().unwrap_or_else(|| {
                    Rc::new(Binary {
                        file: BinaryFile::find(file, pid).into(),
                        tables: OnceCell::new(),
                    })
                });
                self.binaries.insert(file.clone(), binary.clone());
                let range = start..start.saturating_add(len);
                self.processes.entry(pid).or_default().map(Mapping { range, offset, binary });
            }
            What::Name { is_exec: true, .. } => {
                self.processes.insert(pid, Process { threads: alone(), ..Process::default() });
            }
            &What::Fork { parent_pid, .. } if parent_pid != pid => {
                let parent = self.processes.get(&parent_pid);
                let mappings = parent.map(|parent| parent.mappings.clone()).unwrap_or_default();
                self.processes.insert(pid, Process { threads: alone(), mappings, walker: None });
            }
            What::Fork { .. } | What::Found { .. } => {
                self.processes.entry(pid).or_default().threads.entry(tid).or_default();
            }
            What::Exit => {
                let is_last = |process: &mut Process| {
                    process.threads.remove(&tid).is_some() && process.threads.is_empty()
                };
                if self.processes.get_mut(&pid).is_some_and(is_last) {
                    self.processes.remove(&pid);
                }
            }
            _ => {}
        }
        Some(record)
    }
}

impl Process {
    fn map(&mut self, new: Mapping) {
        self.mappings
            .retain(|old| old.range.end <= new.range.start || old.range.start >= new.range.end);
        self.mappings
            .insert(self.mappings.partition_point(|old| old.range.start < new.range.start), new);
        self.walker = None;
    }

    fn walk(
        &mut self,
        registers: Registers,
        stack: &[u8],
        cache: &mut CacheNative<MayAllocateDuringUnwind>,
    ) -> Vec<StackFrame> {
        #[cfg(target_arch = "x86_64")]
        let ([.., top, here], start) =
            (registers, UnwindRegsNative::new(registers[2], registers[1], registers[0]));
        #[cfg(target_arch = "aarch64")]
        let ([.., top, here], start) =
            (registers, UnwindRegsNative::new(registers[1], registers[2], registers[0]));

        let Process { mappings, walker, .. } = self;
        let walker = walker.get_or_insert_with(|| {
            let mut walker = UnwinderNative::new();
            mappings
                .iter()
                .filter_map(Mapping::module)
                .for_each(|module| walker.add_module(module));
            walker
        });
        let mut read = |address: u64| {
            let bytes =
                stack.get(address.wrapping_sub(top) as usize..).and_then(<[u8]>::first_chunk);
            bytes.map(|bytes| u64::from_ne_bytes(*bytes)).ok_or(())
        };
        let (mut steps, mut frames) =
            (walker.iter_frames(here, start, cache, &mut read), Vec::new());
        while let Ok(Some(step)) = steps.next() {
            let address = step.address_for_lookup();
            let below = mappings
                [..mappings.partition_point(|mapping| mapping.range.start <= address)]
                .last();
            match below.filter(|mapping| mapping.range.contains(&address)) {
                Some(Mapping { range, offset, binary }) => frames.push(StackFrame {
                    file: Some(binary.file.clone()),
                    offset: address - range.start + offset,
                }),
                None if frames.is_empty() => {
                    frames.push(StackFrame { file: None, offset: address })
                }
                // The walk has gone astray.
                None => break,
            }
            if frames.len() == MAX_STACK_FRAMES {
                break;
            }
        }
        frames
    }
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

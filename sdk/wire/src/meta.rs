//! The handshake and the metadata, in bincode's standard encoding: fields in order, integers and
//! lengths as its varints, an enum as the index of its variant and then that variant's fields.
//!
//! Variants and fields keep their places for good, and new ones go at the end. A reader ignores
//! the bytes after the fields that it knows, and skips a message of a variant that it does not.

use bincode::error::DecodeError;
use bincode::{BorrowDecode, Decode, Encode};

use crate::chunk::CODEC_NONE;
use crate::incident::Incident;
use crate::{ChunkKind, Error, Header, Nanos};

const MALFORMED: Error = Error::Malformed("metadata");

/// The longest payload of a [`Hello`] or a [`Reply`].
pub const MAX_HANDSHAKE: u32 = 8 << 10;

/// Counts the additions to this version of the format: kinds of chunk and of event, columns, tags,
/// variants and fields. Each side tells the other its own, and so what it understands.
pub const REVISION: u32 = 3;

/// What a program says first.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Hello {
    /// A random text if the program has a token, for the [proofs](crate::proof), and otherwise nothing.
    pub challenge: String,
    /// The program's [`REVISION`].
    pub revision: u32,
    /// The program that is connecting.
    pub program: Program,
}

impl Hello {
    /// Reads the first chunk of a connection, whose checksums are right.
    pub fn parse(header: &Header, payload: &[u8]) -> Result<Hello, Error> {
        if header.kind != ChunkKind::HELLO || header.codec != CODEC_NONE || header.stream == 0 {
            return Err(Error::Malformed("handshake"));
        }
        decode(payload)
    }
}

/// One run of one program.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct Program {
    /// The program's process id.
    pub pid: u32,
    /// The name of the program's executable.
    pub name: String,
    /// What [`system_identity`] gives, or nothing where that is unknown.
    pub boot_id: String,
    /// When recording began, on the monotonic clock.
    pub started: Nanos,
    /// When recording began, in nanoseconds since the Unix epoch.
    pub started_wall: i64,
    /// What earlier connections or files hold already, and so is not lost if it is absent here.
    pub delivered: Position,
    /// Whether this stream holds the collector's samples of the process. Such a stream shares its
    /// threads with the stream that the process sends itself.
    pub is_sampled: bool,
}

impl Program {
    /// The identity of the program's monotonic clock, which is equal for programs that share one.
    /// It is empty where that is unknown.
    pub fn clock(&self) -> &str {
        self.boot_id.split(' ').next().unwrap_or_default()
    }
}

/// The [`Program::boot_id`] of a process, which is `self` or an id: its machine's boot and its time
/// namespace, and after a space the namespace of its ids. Only Linux tells of those.
pub fn system_identity(process: &str) -> String {
    if !cfg!(target_os = "linux") {
        return String::new();
    }
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let [time, ids] = ["time", "pid"]
        .map(|kind| std::fs::read_link(format!("/proc/{process}/ns/{kind}")).unwrap_or_default());
    format!("{}{} {}", boot.trim(), time.display(), ids.display()).trim_end().to_owned()
}

/// A place in a stream, between two events chunks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Position {
    /// The number of the next chunk.
    pub sequence: u64,
    /// Zones opened so far.
    pub zones: u64,
    /// The end time of the last chunk.
    pub time: Nanos,
}

impl Position {
    /// The place just after the events chunk with this header.
    pub fn after(header: &Header) -> Position {
        let sequence = header.sequence.saturating_add(1);
        Position { sequence, zones: header.zones_after, time: header.end }
    }
}

/// What the collector says.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Reply {
    /// The program may send, and can skip what the collector has already.
    Welcome {
        /// The number of the first definitions chunk that is wanted.
        definitions: u64,
        /// The number of the first events chunk that is wanted.
        events: u64,
        /// The collector's [`REVISION`].
        revision: u32,
    },
    /// Every events chunk numbered below this is written, or will never be asked for.
    Written(u64),
    /// The collector is closing the connection, for this reason.
    Refused(String),
    /// The collector has a token, and asks the program for its proof with this random text.
    Challenge(String),
    /// The proof of either side. The program's comes first, and is the only reply that it sends.
    Proof([u8; 32]),
}

/// A call site.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Site {
    /// The name of the site's zone, plot or frame series.
    pub name: String,
    /// The site's category, which may be empty.
    pub category: String,
    /// The site's source file, which may be empty.
    pub file: String,
    /// The site's line in `file`.
    pub line: u32,
    /// The site's colour as 0xRRGGBB.
    pub color: Option<u32>,
}

/// What the values of a plot measure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub enum Unit {
    #[default]
    Number,
    Bytes,
    Percent,
    Nanoseconds,
    Watts,
}

/// How a plot is drawn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct PlotStyle {
    /// What the plot's values measure.
    pub unit: Unit,
    /// Whether a value holds until the next, instead of sloping towards it.
    pub step: bool,
    /// Whether the area under the line is filled.
    pub fill: bool,
    /// The plot's colour as 0xRRGGBB.
    pub color: Option<u32>,
}

/// Something that events refer to. Repeating one is harmless; the last one wins.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Definition {
    /// A call site, with the number that events know it by.
    Site(u32, Site),
    /// The style of the plot with this name.
    Plot(String, PlotStyle),
    /// The name that the program chose for itself.
    ProcessName(String),
    /// The machine's logical processors.
    Cpus(Vec<Cpu>),
    /// Something that could not be measured, and why.
    Missing(String, String),
    /// A call stack, with the number that samples know it by. Its caller and its site are defined
    /// before it.
    Stack(u32, Stack),
    /// The whole path of the function that a site is named after. The site comes before it.
    FunctionPath(u32, String),
    /// The name of the program's machine.
    Host(String),
    /// Why this file was kept. Several add up.
    Incident(Incident),
    /// Code that the call stacks of allocations may lie in.
    Module(Module),
    /// How the program was started.
    Launch(Launch),
}

/// A program's command line, and what tells its build from others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Launch {
    /// The words of the command line, the program's own name first.
    pub command: Vec<String>,
    /// The path of the executable.
    pub executable: String,
    /// The length of the executable, and the Unix time in seconds at which it was written. Both are zero if they are
    /// not known.
    pub stamp: (u64, u64),
}

/// An executable or a library, as a process has loaded it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Module {
    /// The path of the module's file.
    pub path: String,
    /// What tells this build of the file from others, in hexadecimal. It may be empty.
    pub build_id: String,
    /// The module's lowest address in the process.
    pub start: u64,
    /// The address just past the module's highest.
    pub end: u64,
    /// What was added to the addresses that the module was linked with.
    pub bias: u64,
}

impl Module {
    /// Whether the sampler has named the module, with no addresses, because it lacked debug information.
    pub fn is_sampled(&self) -> bool {
        self.start == self.end
    }
}

/// In a [`Definition::FunctionPath`], this stands before the parameters that tell overloads apart.
pub const PARAMETERS_MARK: char = '\n';
/// The field that gives one zone or message a colour, as `#rrggbb`.
pub const COLOR_FIELD: &str = "color";
/// The field of an allocation, a zone or a message that holds its call stack: return addresses in hexadecimal, the innermost
/// first, each behind a space.
pub const STACK_FIELD: &str = "return_addresses";
/// The field of such an allocation that tells how many bytes are allocated between two call stacks,
/// on average.
pub const STACK_INTERVAL_FIELD: &str = "stack_interval";

/// A function, and the stack that called it. Stack zero is the empty one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Stack {
    /// The stack without its innermost function.
    pub caller: u32,
    /// The site of the innermost function, whose category is the function's module.
    pub site: u32,
}

/// The category of the plots that the SDK samples by itself.
pub const MACHINE_CATEGORY: &str = "tickscope.machine";

/// Where a logical processor lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[allow(missing_docs)]
pub struct Cpu {
    pub number: u32,
    pub package: Option<u32>,
    pub die: Option<u32>,
    pub core: Option<u32>,
    /// The processor's rank among the hardware threads of its core.
    pub thread: u32,
}

/// Encodes a message.
pub fn encode(message: &impl Encode) -> Vec<u8> {
    // Only a failing writer or a hand-written `Encode` can fail, and there is neither.
    bincode::encode_to_vec(message, bincode::config::standard()).unwrap_or_default()
}

/// Decodes a message.
pub fn decode<T: Decode<()>>(payload: &[u8]) -> Result<T, Error> {
    decode_if_known(payload)?.ok_or(MALFORMED)
}

/// Decodes a message, unless it has a variant that this build does not know.
pub fn decode_if_known<T: Decode<()>>(payload: &[u8]) -> Result<Option<T>, Error> {
    // bincode reserves memory for a declared length before it finds that the bytes are not there.
    // Its limit is a constant, so one is picked that is in proportion to the payload.
    let config = bincode::config::standard();
    let decoded = match payload.len() {
        ..0x4000 => bincode::decode_from_slice(payload, config.with_limit::<{ 1 << 20 }>()),
        0x4000..0x10_0000 => {
            bincode::decode_from_slice(payload, config.with_limit::<{ 1 << 26 }>())
        }
        _ => bincode::decode_from_slice(payload, config.with_limit::<{ 1 << 30 }>()),
    };
    match decoded {
        Ok((message, _)) => Ok(Some(message)),
        Err(DecodeError::UnexpectedVariant { .. }) => Ok(None),
        Err(_) => Err(MALFORMED),
    }
}

/// Encodes messages one after the other, each behind its length.
pub fn encode_items<T: Encode>(items: impl IntoIterator<Item = T>) -> Vec<u8> {
    items.into_iter().flat_map(|item| encode(&encode(&item))).collect()
}

/// Decodes the messages of [`encode_items`], and skips those that this build does not know. The
/// iterator ends after an error.
pub fn decode_items<T: Decode<()>>(mut payload: &[u8]) -> impl Iterator<Item = Result<T, Error>> {
    let items = std::iter::from_fn(move || {
        let rest = std::mem::take(&mut payload);
        (!rest.is_empty()).then(|| {
            let (bytes, len) = borrow::<&[u8]>(rest)?;
            let item = decode_if_known(bytes)?;
            payload = &rest[len..];
            Ok(item)
        })
    });
    items.filter_map(Result::transpose)
}

fn borrow<'a, T: BorrowDecode<'a, ()>>(bytes: &'a [u8]) -> Result<(T, usize), Error> {
    bincode::borrow_decode_from_slice(bytes, bincode::config::standard()).map_err(|_| MALFORMED)
}

/// A whole, uncompressed chunk that holds `message`.
pub fn chunk(kind: ChunkKind, stream: u64, message: &impl Encode) -> Vec<u8> {
    Header::new(kind, stream).seal_plain(&encode(message))
}

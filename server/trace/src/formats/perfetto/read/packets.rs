//! Cuts a file into packets, and unpacks those that hold others.

use std::fmt;
use std::io::{ErrorKind, Read};

use anyhow::{Context, Result, bail, ensure};

use crate::formats::perfetto::schema::{PACKET, packet};
use crate::formats::perfetto::wire::{self, Field, Malformed, PACKET_TAG};

/// The longest packet, and the most that a compressed one may expand to. Perfetto keeps a compressed
/// packet below 512 KiB.
const MAX_PACKET: usize = 32 << 20;
/// More unknown fields in a row than this are taken for damage.
const MAX_SKIPPED: usize = 16;

/// Why a file was not read to its end.
pub(super) enum Stop {
    Cut { at: u64 },
    Damaged { at: u64, cause: String },
}

impl Stop {
    /// Whether the import must fail if no event was read. A file that is cut after a whole packet
    /// is still known to be a trace.
    pub(super) fn is_fatal_without_events(&self) -> bool {
        !matches!(self, Stop::Cut { at: 1.. })
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Stop::Cut { at } => write!(f, "the file is cut off in the packet at byte {at}"),
            Stop::Damaged { at, cause } => write!(f, "the file is damaged at byte {at}: {cause}"),
        }
    }
}

/// What a packet's reader found in it.
pub(super) enum Content<'a> {
    Plain,
    /// Further packets, with the number of the field that tells their codec.
    Compressed(u32, &'a [u8]),
}

/// Hands `take` each packet with the offset at which it, or the compressed one around it, begins. Other fields
/// of the file are counted in `skipped`.
///
/// Reading stops at the first [`Malformed`] packet. Nothing marks where the next one starts, and times
/// and names depend on the packets before.
pub(super) fn read(
    mut source: impl Read,
    block: usize,
    skipped: &mut u64,
    mut take: impl FnMut(&[u8], u64) -> Result<Content<'_>>,
) -> Result<Option<Stop>> {
    let (mut buffer, mut unpacked) = (Vec::new(), Vec::new());
    let (mut offset, mut wanted) = (0, block);
    loop {
        let read = source.by_ref().take(wanted as u64).read_to_end(&mut buffer);
        let (is_last, is_cut) = match read {
            Ok(count) => (count < wanted, false),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => (true, true),
            Err(error) => bail!("at byte {}: {error}", offset + buffer.len() as u64),
        };
        let mut rest = &buffer[..];
        let missing = loop {
            let len = rest.len();
            let taken = split(&mut rest, is_last).and_then(|split| match split {
                Split::Whole(packet) => {
                    unpack(packet, &mut unpacked, |packet| take(packet, offset)).map(|()| None)
                }
                Split::Other => {
                    *skipped += 1;
                    Ok(None)
                }
                Split::Lacks(missing) => Ok(Some(missing)),
            });
            match taken {
                Ok(None) => offset += (len - rest.len()) as u64,
                Ok(Some(missing)) => break missing,
                Err(error) if error.is::<Malformed>() => {
                    return Ok(Some(Stop::Damaged { at: offset, cause: error.to_string() }));
                }
                Err(error) => return Err(error.context(format!("at byte {offset}"))),
            }
        };
        if is_last {
            return Ok((is_cut || !rest.is_empty()).then_some(Stop::Cut { at: offset }));
        }
        let used = buffer.len() - rest.len();
        buffer.drain(..used);
        wanted = missing.max(block);
        buffer.shrink_to(2 * (buffer.len() + wanted));
        buffer.reserve_exact(wanted);
    }
}

enum Split<'a> {
    Whole(&'a [u8]),
    /// A field that a later version of the format may have.
    Other,
    /// At least this many more bytes are needed.
    Lacks(usize),
}

/// Takes the next packet off the front of `rest`, if it is whole.
#[inline]
fn split<'a>(rest: &mut &'a [u8], is_last: bool) -> Result<Split<'a>> {
    let mut body = match *rest {
        [] => return Ok(Split::Lacks(1)),
        [PACKET_TAG, body @ ..] => body,
        _ => return skip(rest, is_last),
    };
    if body.len() < 10 && body.iter().all(|byte| *byte >= 0x80) {
        return Ok(Split::Lacks(1));
    }
    let len = wire::varint(&mut body)?;
    ensure!(
        len <= MAX_PACKET as u64,
        "a packet of {len} bytes is longer than the limit of {} MiB, or damaged",
        MAX_PACKET >> 20
    );
    let Some((packet, behind)) = body.split_at_checked(len as usize) else {
        return Ok(Split::Lacks(len as usize - body.len()));
    };
    *rest = behind;
    Ok(Split::Whole(packet))
}

/// Steps over fields that are no packets. Damage may look like such fields too, so a packet or the end must follow.
#[cold]
fn skip<'a>(rest: &mut &'a [u8], is_last: bool) -> Result<Split<'a>> {
    let mut behind = *rest;
    for _ in 0..MAX_SKIPPED {
        match (wire::next_field(&mut behind), behind) {
            (Ok(Some((2.., _))), [PACKET_TAG, ..]) => {}
            (Ok(Some((2.., _))), []) if is_last => {}
            (Ok(Some((2.., _))), _) => continue,
            (Ok(None) | Err(_), _) if !is_last && rest.len() < MAX_PACKET => {
                return Ok(Split::Lacks(rest.len()));
            }
            _ => break,
        }
        *rest = behind;
        return Ok(Split::Other);
    }
    bail!(Malformed("expected a packet, which begins with the byte 0x0a"))
}

/// Hands `take` a packet, and then those that it holds. `unpacked` is scratch space.
#[inline]
fn unpack(
    packet: &[u8],
    unpacked: &mut Vec<u8>,
    mut take: impl FnMut(&[u8]) -> Result<Content<'_>>,
) -> Result<()> {
    let Content::Compressed(codec, stored) = take(packet)? else { return Ok(()) };
    let decoder: Box<dyn Read> = match (codec, stored) {
        (packet::ZSTD_PACKETS, _) => {
            let mut decoder = zstd::Decoder::with_buffer(stored)?;
            decoder.window_log_max(MAX_PACKET.ilog2())?;
            Box::new(decoder)
        }
        (_, [0x1f, 0x8b, ..]) => Box::new(flate2::bufread::GzDecoder::new(stored)),
        _ => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
    };
    unpacked.clear();
    let read = decoder.take(MAX_PACKET as u64 + 1).read_to_end(unpacked);
    read.ok().context(Malformed("a compressed packet does not decompress"))?;
    ensure!(
        unpacked.len() <= MAX_PACKET,
        "a compressed packet expands past the limit of {} MiB",
        MAX_PACKET >> 20
    );
    let mut rest = &unpacked[..];
    while let Some(field) = wire::next_field(&mut rest)? {
        let (PACKET, Field::Bytes(inner)) = field else {
            bail!(Malformed("a compressed packet holds something other than packets"));
        };
        if let Content::Compressed(..) = take(inner)? {
            bail!(Malformed("a compressed packet holds another one"));
        }
    }
    Ok(())
}

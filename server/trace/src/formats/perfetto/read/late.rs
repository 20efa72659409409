//! Events on a track whose descriptor comes later in the file. They wait as if on a thread, and are put
//! in their place once the file has ended.

use std::borrow::Cow;
use std::io::Write;

use tickscope_wire::extra::{self, Imported};

use super::tracks::Destination;
use crate::model::json::text;
use crate::model::open_spans::TRACK_SCOPE;
use crate::{Event, Kind};

/// A `thread` with this bit holds the number of a late track.
pub(super) const LATE: u32 = 1 << 31;

/// The uuid and the place of each late track: one whose descriptor came after its events.
pub(super) struct LateTracks(pub Vec<(u64, Destination)>);

impl LateTracks {
    #[inline]
    pub(super) fn place<'a>(&self, event: Event, extra: &'a [u8]) -> (Event, Cow<'a, [u8]>) {
        let late = event.thread.checked_sub(LATE).map(|number| &self.0[number as usize]);
        match late {
            Some((_, Destination::Thread(thread))) => {
                (Event { thread: *thread, ..event }, extra.into())
            }
            Some((uuid, Destination::Async(thread, name))) => {
                let (imported, mut members) = (extra::imported(extra), Vec::new());
                members.extend_from_slice(imported.members.as_bytes());
                let phase = onto_async_track(event.value as u8, *uuid, name, &mut members);
                if event.kind != Kind::Other || phase == event.value as u8 {
                    return (Event { thread: *thread, ..event }, extra.into());
                }
                let members = &String::from_utf8_lossy(&members);
                let extra = Imported { members, ..imported }.replacing_in(extra);
                (Event { thread: *thread, value: phase.into(), ..event }, extra.into())
            }
            _ => (event, extra.into()),
        }
    }
}

/// The phase that a thread's event has on a track that is no thread. Adds the members that tell the track.
pub(super) fn onto_async_track(phase: u8, uuid: u64, name: &str, members: &mut Vec<u8>) -> u8 {
    let phase = match phase {
        b'B' => b'b',
        b'E' => b'e',
        b'i' => b'n',
        _ => return phase,
    };
    let _ = write!(members, r#","id":"{uuid:#x}","scope":{TRACK_SCOPE}"#);
    if !name.is_empty() && phase != b'e' {
        members.extend_from_slice(br#","track":"#);
        text::string(members, name);
    }
    phase
}

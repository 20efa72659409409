//! Makes a device's zones of `GpuRenderStageEvent` packets.

use anyhow::Result;
use tickscope_wire::extra::{Entry, Value};

use super::sequences::Interned;
use super::tracks::shortened;
use crate::formats::json::Gatherer;
use crate::formats::perfetto::schema::{gpu_stage, interned};
use crate::formats::perfetto::wire::{self, Decoded};
use crate::model::catalog::{Id, Site};
use crate::model::gpu::DEVICE_WORK;
use crate::{Event, Kind, Nanos};

/// The most queues, and the most stages, that an older writer may list.
const MAX_LISTED: usize = 4096;

/// The names of the queues and of the stages, which older writers list in their first packet.
#[derive(Default)]
pub(super) struct GpuStages([Vec<String>; 2]);

impl GpuStages {
    pub(super) fn add(
        &mut self,
        message: &[u8],
        start: Nanos,
        interned: &Interned,
        gatherer: &mut Gatherer,
    ) -> Result<()> {
        if let Some(lists) = wire::find(message, gpu_stage::SPECIFICATIONS)? {
            self.list(lists.bytes()?)?;
        }
        let name_of = |list: usize, noun: &str| -> Decoded<Option<String>> {
            let (iid, id) = (gpu_stage::IIDS[list], gpu_stage::IDS[list]);
            let (name, number) = match (wire::find(message, iid)?, wire::find(message, id)?) {
                (Some(iid), _) => {
                    (interned.text(interned::GPU_SPECIFICATIONS, iid.number()?), iid.number()?)
                }
                (_, Some(id)) => {
                    (self.0[list].get(id.number()? as usize).map_or("", |it| it), id.number()?)
                }
                _ => return Ok(None),
            };
            Ok(Some(if name.is_empty() {
                format!("{noun} {number}")
            } else {
                shortened(name).into()
            }))
        };
        let Some(queue) = name_of(0, "queue")? else { return Ok(()) };
        let name = match (
            wire::find_text(message, gpu_stage::NAME)?,
            wire::find_number(message, gpu_stage::NAME_IID)?,
        ) {
            (name, _) if !name.is_empty() => shortened(&name).into(),
            (_, 0) => name_of(1, "stage")?.unwrap_or_default(),
            (_, iid) => shortened(interned.text(interned::NAMES, iid)).into(),
        };
        let site =
            gatherer.site(&Site { name, category: DEVICE_WORK.into(), ..Site::default() }, true);
        let device = format!("GPU {}", wire::find_number(message, gpu_stage::GPU)?);
        let thread =
            gatherer.thread(Id::Text(device.clone()), Id::Text(format!("{device} / {queue}")));

        let (mut rest, mut extra) = (message, Vec::new());
        while let Some(pair) = wire::next_of(&mut rest, gpu_stage::EXTRA_DATA)? {
            let (key, value) =
                (wire::find_text(pair.bytes()?, 1)?, wire::find_text(pair.bytes()?, 2)?);
            Entry::Field(&key, Value::Text(&value)).write(&mut extra);
        }
        let duration = wire::find_number(message, gpu_stage::DURATION)?
            .min((Event::MAX_TIME - start.max(0)) as u64) as Nanos;
        let zone = Event {
            kind: Kind::Zone,
            start,
            duration,
            thread,
            site: site.unwrap_or(0),
            ..Event::default()
        };
        gatherer.push(zone, &extra, None)
    }

    fn list(&mut self, lists: &[u8]) -> Decoded<()> {
        for (names, field) in self.0.iter_mut().zip(gpu_stage::LISTS) {
            let mut rest = lists;
            while let Some(entry) =
                wire::next_of(&mut rest, field)?.filter(|_| names.len() < MAX_LISTED)
            {
                names.push(shortened(&wire::find_text(entry.bytes()?, 1)?).into());
            }
        }
        Ok(())
    }
}

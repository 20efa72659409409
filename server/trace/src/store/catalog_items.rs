//! A [`Catalog`] as a file holds it: a list of items, each behind its length.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use tickscope_wire::meta;

use crate::model::catalog::{
    Attachment, Cpu, Ending, Id, Incident, Launch, Metadata, Module, Parent, PlotStyle, Process,
    Site, Stack, Thread,
};
use crate::{Catalog, Cause, Nanos};

/// One item of a stored catalog. Variants and fields keep their places for good, and new ones go at
/// the end. Items of one variant are numbered in their order.
#[derive(Encode, Decode)]
pub(crate) enum CatalogItem {
    Process {
        pid: Id,
        name: String,
        ending: Option<(Cause, String)>,
        origin: u64,
        anchor: Nanos,
        cpus: Vec<Cpu>,
        missing: BTreeMap<String, String>,
    },
    /// A thread's process, id and name.
    Thread((u32, Id, String)),
    Site(Site),
    Stack(Stack),
    Plot((String, PlotStyle)),
    Clock {
        epoch: Option<Nanos>,
        is_in_whole_micros: bool,
    },
    /// A timeless event's thread, phase, name and other members.
    Metadata((u32, u8, String, String)),
    /// An attachment's key, length and checksum.
    Attachment((String, u64, u32)),
    /// A phase and its count.
    SourcePhase((u8, u64)),
    Parent(Parent),
    /// More about the last process before this item.
    ProcessDetails {
        host: String,
        incident: Incident,
        modules: Vec<Module>,
    },
    /// The rank of the last process before this item.
    Rank(u32),
    /// How the last process before this item was started.
    Launch(Launch),
}

pub(crate) fn encode(catalog: &Catalog) -> Vec<u8> {
    let processes = catalog.processes.iter().cloned().flat_map(|process| {
        let Process {
            pid,
            name,
            ending,
            origin,
            anchor,
            cpus,
            missing,
            host,
            launch,
            rank,
            incident,
            modules,
        } = process;
        let ending = ending.map(|Ending { cause, detail }| (cause, detail));
        [
            CatalogItem::Process { pid, name, ending, origin, anchor, cpus, missing },
            CatalogItem::ProcessDetails { host, incident, modules },
        ]
        .into_iter()
        .chain(rank.map(CatalogItem::Rank))
        .chain(launch.map(CatalogItem::Launch))
    });
    let threads = catalog.threads.iter().cloned().map(|it| (it.process, it.tid, it.name));
    let metadata =
        catalog.metadata.iter().cloned().map(|it| (it.thread, it.phase, it.name, it.members));
    let attachments = catalog.attachments.iter().cloned().map(|it| (it.key, it.len, it.checksum));
    let Catalog { epoch, is_in_whole_micros, .. } = *catalog;
    let items = processes
        .chain(threads.map(CatalogItem::Thread))
        .chain(catalog.sites.iter().cloned().map(CatalogItem::Site))
        .chain(catalog.stacks.iter().copied().map(CatalogItem::Stack))
        .chain(catalog.plots.clone().into_iter().map(CatalogItem::Plot))
        .chain([CatalogItem::Clock { epoch, is_in_whole_micros }])
        .chain(metadata.map(CatalogItem::Metadata))
        .chain(attachments.map(CatalogItem::Attachment))
        .chain(catalog.source_phases.clone().into_iter().map(CatalogItem::SourcePhase))
        .chain(catalog.parent.map(CatalogItem::Parent));
    meta::encode_items(items)
}

/// Decodes a catalog. Returns `None` if it is damaged, or refers to anything that it does not have.
pub(crate) fn decode(bytes: &[u8]) -> Option<Catalog> {
    let mut catalog = Catalog { sites: Vec::new(), stacks: Vec::new(), ..Catalog::default() };
    for item in meta::decode_items(bytes) {
        match item.ok()? {
            CatalogItem::Process { pid, name, ending, origin, anchor, cpus, missing } => {
                let ending = ending.map(|(cause, detail)| Ending { cause, detail });
                catalog.processes.push(Process {
                    pid,
                    name,
                    ending,
                    origin,
                    anchor,
                    cpus,
                    missing,
                    ..Process::default()
                });
            }
            CatalogItem::ProcessDetails { host, incident, modules } => {
                let process = catalog.processes.last_mut()?;
                (process.host, process.incident, process.modules) = (host, incident, modules);
            }
            CatalogItem::Rank(rank) => catalog.processes.last_mut()?.rank = Some(rank),
            CatalogItem::Launch(launch) => catalog.processes.last_mut()?.launch = Some(launch),
            CatalogItem::Thread((process, tid, name)) => {
                catalog.threads.push(Thread { process, tid, name })
            }
            CatalogItem::Site(site) => catalog.sites.push(site),
            CatalogItem::Stack(stack) => catalog.stacks.push(stack),
            CatalogItem::Plot(plot) => catalog.plots.extend([plot]),
            CatalogItem::Clock { epoch, is_in_whole_micros } => {
                (catalog.epoch, catalog.is_in_whole_micros) = (epoch, is_in_whole_micros);
            }
            CatalogItem::Metadata((thread, phase, name, members)) => {
                catalog.metadata.push(Metadata { thread, phase, name, members });
            }
            CatalogItem::Attachment((key, len, checksum)) => {
                catalog.attachments.push(Attachment { key, len, checksum });
            }
            CatalogItem::SourcePhase(count) => catalog.source_phases.extend([count]),
            CatalogItem::Parent(parent) => catalog.parent = Some(parent),
        }
    }
    Some(catalog).filter(Catalog::is_sound)
}

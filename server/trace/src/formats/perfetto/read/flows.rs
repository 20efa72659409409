//! Tells which flows a track event belongs to, in each of the three ways that the format has.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::track_event::{Legacy, TrackEvent};
use crate::formats::perfetto::schema::{legacy_event, track_event};
use crate::formats::perfetto::wire::{self, Decoded};
use crate::import::{Binding, FlowPoint, Role};
use crate::model::catalog::Site;

/// An event takes part in no more flows than this.
const MAX_PER_EVENT: usize = 1 << 20;

/// Adds the points of the flows that an event names by their ids.
pub(super) fn carried(event: &TrackEvent<'_>, points: &mut Vec<FlowPoint>) -> Decoded<()> {
    use track_event::*;
    let mut add = |flow, role| {
        if points.len() < MAX_PER_EVENT {
            points.push(FlowPoint { flow, role, binding: Binding::Carrier });
        }
    };
    let roles = [None, Some(Role::End), Some(Role::Start), Some(Role::Step)];
    let role = roles.get(event.legacy.flow_direction as usize).copied().flatten();
    event.legacy.bind_id.into_iter().zip(role).for_each(|(id, role)| add(id, role));
    let mut message = if event.has_flows { event.message } else { &[] };
    while let Some((number, field)) = wire::next_field(&mut message)? {
        match number {
            FLOW_IDS => field.each_fixed(|id| add(id, Role::Step))?,
            ENDING_FLOW_IDS => field.each_fixed(|id| add(id, Role::Last))?,
            OLD_FLOW_IDS => field.each_varint(|id| add(id, Role::Step))?,
            OLD_ENDING_FLOW_IDS => field.each_varint(|id| add(id, Role::Last))?,
            _ => {}
        }
    }
    Ok(())
}

/// The point that an `s`, `t` or `f` is. Those of one flow have the same category, name and id.
pub(super) fn of_flow_event(legacy: &Legacy<'_>, site: &Site, process: u32) -> Option<FlowPoint> {
    let (role, binding) = match legacy.phase {
        b's' => (Role::Start, Binding::Here),
        b't' => (Role::Step, Binding::Here),
        b'f' if legacy.binds_to_enclosing => (Role::End, Binding::Here),
        b'f' => (Role::End, Binding::NextZone),
        _ => return None,
    };
    let (reach, id) = legacy.id?;
    // Only this hash tells flows apart, so it must be a strong one.
    let mut hasher = DefaultHasher::new();
    let process = (reach == legacy_event::LOCAL_ID).then_some(process);
    (id, process, legacy.id_scope, &site.category, &site.name).hash(&mut hasher);
    Some(FlowPoint { flow: hasher.finish(), role, binding })
}

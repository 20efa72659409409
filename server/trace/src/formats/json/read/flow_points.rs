//! Tells which flow an event belongs to, in both of the ways that the format has.

use std::hash::{DefaultHasher, Hash, Hasher};

use crate::import::{Binding, FlowPoint, Role};
use crate::model::json::scan::{self, Token};

/// The point that an `s`, `t` or `f` is. Those of one flow have the same category, name and id.
pub(super) fn of_flow_event(
    phase: u8,
    [category, name, pid]: [Token<'_>; 3],
    members: &str,
) -> Option<FlowPoint> {
    let [mut id, mut process, mut scope, mut binding] = [None; 4];
    for (key, value) in scan::members(members) {
        match scan::unquoted(key) {
            b"id" => id = Some(value),
            b"id2" => {
                let (reach, inner) = scan::members(str::from_utf8(value).ok()?).next()?;
                (id, process) = (Some(inner), (scan::unquoted(reach) == b"local").then_some(pid));
            }
            b"scope" => scope = Some(value),
            b"bp" => binding = Some(scan::unquoted(value)),
            _ => {}
        }
    }
    let (role, binding) = match (phase, binding) {
        (b's', _) => (Role::Start, Binding::Here),
        (b't', _) => (Role::Step, Binding::Here),
        (_, Some(b"e")) => (Role::End, Binding::Here),
        _ => (Role::End, Binding::NextZone),
    };
    let flow = hash(id?, (scan::decode(category), scan::decode(name), scope, process));
    Some(FlowPoint { flow, role, binding })
}

/// The point that a zone or a moment with a `bind_id` is.
pub(super) fn of_carrier(members: &str) -> Option<FlowPoint> {
    let is_set = |key| matches!(scan::member(members, key), Some(b"true" | b"1"));
    let role = match (is_set("flow_in"), is_set("flow_out")) {
        (false, true) => Role::Start,
        (true, true) => Role::Step,
        (true, false) => Role::End,
        (false, false) => return None,
    };
    let flow = hash(scan::member(members, "bind_id")?, ());
    Some(FlowPoint { flow, role, binding: Binding::Carrier })
}

/// The hash of a flow's id and of the `rest` that tells it apart. An id in a string is hexadecimal,
/// so `"0x1f"` is `31`. One that fits no number counts as text.
fn hash(id: Token<'_>, rest: impl Hash) -> u64 {
    let text = scan::decode(id);
    let number = match id {
        [b'"', ..] => u64::from_str_radix(text.trim_start_matches("0x"), 16),
        _ => text.strip_suffix(".0").unwrap_or(&text).parse(),
    };
    // Only this hash tells flows apart, so it must be a strong one.
    let mut hasher = DefaultHasher::new();
    (number.map_err(|_| text), rest).hash(&mut hasher);
    hasher.finish()
}

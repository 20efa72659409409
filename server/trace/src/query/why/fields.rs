//! The fields in which a call differs from its peers.

use serde::Serialize;
use serde_json::{Map, Value};

use crate::model::{gpu, json};
use crate::{Event, Flags};

/// A number is unusual among varying ones if it lies this many times beyond them all.
const FAR: f64 = 1.5;

/// A field whose value is unusual.
#[derive(Serialize)]
pub struct Difference {
    /// The field's key.
    pub key: String,
    /// The field's value in the slow call, or null if that call lacks it.
    pub value: Value,
    /// The median or the most common value among the peers.
    pub typical: Value,
    /// The zone that has the field, unless the explained call has it itself.
    pub zone: Option<String>,
}

fn flatten(prefix: &str, object: Map<String, Value>, out: &mut Map<String, Value>) {
    for (key, value) in object {
        match value {
            Value::Object(inner) => flatten(&format!("{prefix}{key}."), inner, out),
            _ => drop(out.insert(format!("{prefix}{key}"), value)),
        }
    }
}

/// The fields of a call.
pub(super) fn of(call: &Event, extra: &[u8]) -> Map<String, Value> {
    let (text, mut fields) =
        (json::arguments(&Event { flags: Flags::default(), ..*call }, extra), Map::new());
    flatten("", serde_json::from_str(&text).unwrap_or_default(), &mut fields);
    fields.retain(|key, _| !gpu::is_bookkeeping(key));
    fields
}

/// The fields in which the first of `calls`, the slow one, differs from the others.
pub(super) fn differences<'a>(
    zone: Option<&str>,
    calls: impl Iterator<Item = (Event, &'a [u8])>,
) -> Vec<Difference> {
    let all: Vec<_> = calls.map(|(call, extra)| of(&call, extra)).collect();
    let [own, peers @ ..] = &all[..] else { return Vec::new() };
    let lacking =
        peers.first().into_iter().flat_map(Map::keys).filter(|key| !own.contains_key(*key));
    let differences = own.keys().chain(lacking).filter_map(|key| {
        let value_in = |fields: &Map<_, _>| fields.get(key).cloned().unwrap_or(Value::Null);
        let (value, usual) = (value_in(own), peers.iter().map(value_in).collect::<Vec<_>>());
        let typical = typical_unless_like(&value, &usual)?;
        Some(Difference { key: key.clone(), value, typical, zone: zone.map(String::from) })
    });
    differences.collect()
}

/// The typical one of the `usual` values, unless `value` is like them. An id, which differs from
/// call to call, counts as like them.
fn typical_unless_like(value: &Value, usual: &[Value]) -> Option<Value> {
    let count = |value: &Value| usual.iter().filter(|other| *other == value).count();
    let commonest = usual.iter().max_by_key(|other| count(other)).filter(|_| usual.len() > 1)?;
    let numbers: Option<Vec<_>> = usual.iter().map(|it| Some((it.as_f64()?, it))).collect();
    if let Some((number, mut numbers)) =
        value.as_f64().zip(numbers).filter(|_| 2 * count(commonest) <= usual.len())
    {
        numbers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (least, most) = (numbers[0].0, numbers[numbers.len() - 1].0);
        let margin = |edge: f64| ((FAR - 1.0) * edge.abs()).max(most - least);
        let is_far = number > most + margin(most) || number < least - margin(least);
        return is_far.then(|| numbers[numbers.len() / 2].1.clone());
    }
    let repeats = usual.iter().filter(|other| count(other) > 1).count();
    (count(value) == 0 && 2 * repeats > usual.len()).then(|| commonest.clone())
}

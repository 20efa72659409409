//! Any bytes as the payload of an events chunk. What decodes must survive being encoded again.
#![no_main]

use tickscope_wire::{Batch, Event, columns, extra};

libfuzzer_sys::fuzz_target!(|payload: &[u8]| {
    let Ok(batch) = columns::decode(payload) else { return };
    for (event, extra) in batch.iter() {
        assert!([-Event::MAX_TIME, event.start, event.end(), Event::MAX_TIME].is_sorted());
        assert!(extra::entries(extra).count() <= extra.len());
    }
    let again = columns::decode(&columns::encode(&batch).take_bytes()).unwrap();
    let bare = |batch: Batch| {
        batch.events.into_iter().map(|event| Event { extra_at: 0, extra_len: 0, ..event })
    };
    assert!(bare(again).eq(bare(batch)));
});

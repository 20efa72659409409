//! `tracing`'s spans as zones, and its events as messages.

use std::cell::Cell;
use std::fmt::{Debug, Write};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tickscope_ring::Ticks;
use tickscope_ring::record::{Code, Token};
use tickscope_wire::extra::{self, Entry, Sink};
use tickscope_wire::{Kind, Level};
use tracing_core::field::{Field, Visit};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::on::record::blob::{Blob, Entries};
use crate::on::record::registration::{Description, SiteId, keyed};
use crate::on::record::ring::{self, Loss};
use crate::on::record::zone::Zone;
use crate::on::record::{events, field, span};
use crate::on::state::thread::as_own;
use crate::on::state::{clock, gate};
use crate::types::TracingLayer;
use crate::types::value::Value;

/// Spans that one thread is within at once. Deeper ones are dropped, and counted.
const MAX_ENTERED: usize = 256;

thread_local! {
    /// Each span's id and its zone. These have no destructor, so they work while a thread ends.
    static ENTERED: [Cell<(u64, u32)>; MAX_ENTERED] = const { [const { Cell::new((0, 0)) }; _] };
    static DEPTH: Cell<usize> = const { Cell::new(0) };
}

/// What is kept with a span.
struct Kept {
    fields: OwnBytes,
    /// The clock when it was made, unless nothing was being recorded.
    made: Option<Ticks>,
    /// Counts its zones. From two on it gets an async span as well, and so it does for a field
    /// that came after its last zone.
    uses: AtomicU32,
}

#[derive(Default)]
struct OwnBytes(Vec<u8>);

impl OwnBytes {
    /// These fields, behind those of `old` that they do not replace.
    fn after(&self, old: &OwnBytes) -> OwnBytes {
        let is_replaced = |entry: &Entry<'_>| matches!(entry, Entry::Field(key, _) if extra::field(&self.0, key).is_some());
        let mut all = OwnBytes::default();
        extra::entries(&old.0)
            .filter(|entry| !is_replaced(entry))
            .for_each(|entry| entry.write(&mut all));
        all.put(&self.0);
        all
    }
}

impl Sink for OwnBytes {
    #[inline]
    fn put(&mut self, bytes: &[u8]) {
        if self.0.capacity() - self.0.len() < bytes.len() {
            as_own(|| self.0.reserve(bytes.len().max(96)));
        }
        self.0.extend_from_slice(bytes);
    }
}

impl Drop for OwnBytes {
    fn drop(&mut self) {
        as_own(|| self.0 = Vec::new());
    }
}

struct Fields<'a, S> {
    sink: &'a mut S,
    /// The field `message` is to be the text.
    wants_text: bool,
}

impl<S: Sink> Visit for Fields<'_, S> {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        if field.name() == "message" && std::mem::take(&mut self.wants_text) {
            self.sink.text(extra::TAG_TEXT, |text| write!(text, "{value:?}"));
        } else {
            self.sink.text_field(field.name(), |text| write!(text, "{value:?}"));
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.sink.field(field.name(), Value::Signed(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.sink.field(field.name(), Value::Unsigned(value));
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.sink.field(field.name(), Value::Float(value));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.sink.field(field.name(), Value::Bool(value));
    }
}

fn site(metadata: &'static Metadata<'static>, loss: Loss) -> Option<SiteId> {
    keyed([std::ptr::from_ref(metadata).addr(), 0], loss, || Description {
        name: if metadata.is_span() { metadata.name() } else { "" },
        category: metadata.target(),
        file: metadata.file().unwrap_or_default(),
        line: metadata.line().unwrap_or_default(),
        ..Description::default()
    })
}

fn attach(zone: u32, fields: &[u8]) {
    if let Some(token) = Token::from_bits(zone).filter(|_| !fields.is_empty()) {
        let mut blob = Blob::new();
        blob.put(fields);
        field::attach(token, &blob);
    }
}

/// Lends the spans that this thread is within, from the innermost entry of `id` on.
fn with_entry<T>(id: &Id, lend: impl FnOnce(&[Cell<(u64, u32)>]) -> T) -> Option<T> {
    ENTERED.with(|entered| {
        let entered = &entered[..DEPTH.get()];
        entered
            .iter()
            .rposition(|entry| entry.get().0 == id.into_u64())
            .map(|at| lend(&entered[at..]))
    })
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id).filter(|_| gate::level() != gate::SHUT) else { return };
        let mut fields = OwnBytes::default();
        attributes.record(&mut Fields { sink: &mut fields, wants_text: false });
        let made = ring::attach().map(|_| clock::now());
        span.extensions_mut().replace(Kept { fields, made, uses: AtomicU32::new(0) });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        let Some(span) = context.span(id).filter(|_| gate::level() != gate::SHUT) else { return };
        // A value's `Debug` may use this very span, so it runs before the span is locked.
        let mut fields = OwnBytes::default();
        values.record(&mut Fields { sink: &mut fields, wants_text: false });
        let is_entered = with_entry(id, |entries| attach(entries[0].get().1, &fields.0)).is_some();
        if let Some(kept) = span.extensions_mut().get_mut::<Kept>() {
            kept.fields = fields.after(&kept.fields);
            if !is_entered && *kept.uses.get_mut() > 0 {
                *kept.uses.get_mut() = 2;
            }
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        let Some(span) = context.span(id) else { return };
        let Some(site) = site(span.metadata(), Loss::Zone) else { return };
        if DEPTH.get() == MAX_ENTERED {
            return ring::lose(Loss::Zone);
        }
        let zone = Zone::__open(site, &[]).into_number();
        ENTERED.with(|entered| entered[DEPTH.replace(DEPTH.get() + 1)].set((id.into_u64(), zone)));
        if let Some(kept) = span.extensions().get::<Kept>() {
            kept.uses.store(kept.uses.load(Relaxed).saturating_add(1), Relaxed);
            attach(zone, &kept.fields.0);
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        with_entry(id, |entries| {
            drop(Zone::from_number(entries[0].get().1));
            entries.array_windows().for_each(|[outer, inner]| outer.set(inner.get()));
            DEPTH.set(DEPTH.get() - 1);
        });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if let Some(span) = context.span(&id)
            && let Some(Kept { fields, made: Some(made), uses }) = span.extensions().get()
            && uses.load(Relaxed) >= 2
            && let Some((site, id)) =
                site(span.metadata(), Loss::Other).and_then(|site| Some((site, span::new_id()?)))
        {
            let mut blob = Blob::new();
            blob.put(&made.to_le_bytes());
            blob.put(&fields.0);
            if !blob.finish(Code::instant_with_extra(Kind::LIFETIME, site.0), id) {
                ring::lose(Loss::Other);
            }
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let metadata = event.metadata();
        let Some(site) = site(metadata, Loss::Other) else { return };
        let level = match *metadata.level() {
            tracing_core::Level::ERROR => Level::Error,
            tracing_core::Level::WARN => Level::Warn,
            tracing_core::Level::INFO => Level::Info,
            tracing_core::Level::DEBUG => Level::Debug,
            _ => Level::Trace,
        };
        let mut blob = Blob::new();
        let mut fields = Fields { sink: &mut blob, wants_text: true };
        event.record(&mut fields);
        if fields.wants_text {
            blob.text(extra::TAG_TEXT, |text| text.write_str(metadata.name()));
        }
        blob.field("target", Value::Text(metadata.target()));
        events::finish_message(level, site, &blob);
    }
}

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracing_core::Subscriber;
#[cfg(feature = "tracing-enabled")]
use tracing_core::span::{Attributes, Id, Record};
use tracing_subscriber::Layer;
#[cfg(feature = "tracing-enabled")]
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::backend::Recorder;

/// Whether the program has made a layer.
pub(crate) static EXISTS: AtomicBool = AtomicBool::new(false);

/// A layer for `tracing_subscriber`, which needs the feature `tracing`.
///
/// A span is a zone each time it is entered, so each poll of a future is one, on the thread that
/// ran it. The `tracing` span of a future is also a span in the trace, with its parent and all its
/// fields. Events are messages. Unlike the macros, the layer takes a lock for each span, and
/// allocates for its fields.
///
/// Without `tracing-enabled` it acts as a layer that is `None`, and enables nothing.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// tracing_subscriber::registry().with(tickscope::TracingLayer::new()).init();
/// ```
pub struct TracingLayer(Recorder);

impl TracingLayer {
    /// A layer that records all that reaches it. `with_filter` narrows that.
    pub fn new() -> TracingLayer {
        EXISTS.store(true, Relaxed);
        TracingLayer(Recorder::new())
    }

    /// Names each span that has this field after the field's value. Of several such fields, the one
    /// that was given here first counts.
    ///
    /// ```
    /// let layer = tickscope::TracingLayer::new().name_by("otel.name");
    /// ```
    #[must_use]
    pub fn name_by(mut self, field: &str) -> TracingLayer {
        self.0.name_by(field);
        self
    }
}

impl Default for TracingLayer {
    fn default() -> TracingLayer {
        TracingLayer::new()
    }
}

impl fmt::Debug for TracingLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TracingLayer").finish_non_exhaustive()
    }
}

#[cfg(feature = "tracing-enabled")]
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let ancestors = || context.span_scope(id).into_iter().flatten().skip(1).map(|it| it.id());
        self.0.new_span(attributes, id, ancestors);
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, _: Context<'_, S>) {
        self.0.record(id, values);
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        self.0.enter(id, || context.metadata(id));
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        self.0.exit(id);
    }

    fn on_close(&self, id: Id, _: Context<'_, S>) {
        self.0.close(&id);
    }

    fn on_event(&self, event: &tracing_core::Event<'_>, _: Context<'_, S>) {
        self.0.event(event);
    }
}

#[cfg(not(feature = "tracing-enabled"))]
impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for TracingLayer {
    fn max_level_hint(&self) -> Option<tracing_core::LevelFilter> {
        Some(tracing_core::LevelFilter::OFF)
    }

    // The hint `OFF` would silence another layer that gives no hint, unless `tracing_subscriber`
    // takes this layer to be absent. It asks for that with a private type, which only its own
    // `None` layer can answer.
    #[allow(unsafe_code)]
    unsafe fn downcast_raw(&self, id: std::any::TypeId) -> Option<*const ()> {
        static ABSENT: Option<tracing_subscriber::layer::Identity> = None;
        if id == std::any::TypeId::of::<Self>() {
            return Some(std::ptr::from_ref(self).cast());
        }
        // SAFETY: the answer points at a static of the type that was asked for.
        unsafe { Layer::<S>::downcast_raw(&ABSENT, id) }
    }
}

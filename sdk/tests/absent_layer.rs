//! Without `tracing-enabled`, `TracingLayer` changes no level of the program.
#![cfg(all(feature = "tracing", not(feature = "tracing-enabled")))]

use tickscope::TracingLayer;
use tracing_core::{LevelFilter, Subscriber};
use tracing_subscriber::layer::Identity;
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry;

#[test]
fn other_layers_keep_their_levels() {
    let filtered = || Identity::new().with_filter(LevelFilter::INFO);
    let info = Some(LevelFilter::INFO);
    assert_eq!(registry().with(filtered()).with(TracingLayer::new()).max_level_hint(), info);
    assert_eq!(registry().with(TracingLayer::new()).with(LevelFilter::INFO).max_level_hint(), info);
    assert_eq!(registry().with(Identity::new()).with(TracingLayer::new()).max_level_hint(), None);
    assert_eq!(registry().with(TracingLayer::new()).with(Identity::new()).max_level_hint(), None);
    assert_eq!(registry().with(TracingLayer::new()).max_level_hint(), Some(LevelFilter::OFF));
}

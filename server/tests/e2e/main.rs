//! Runs the real collector against real programs, on loopback.
//!
//! `.ci/test` installs what they need. It also runs those that are marked `ignore` for want of other
//! programs' traces, if these are beside the clone.
#![cfg(target_os = "linux")]

mod allocation_stacks;
mod as_tracy;
mod attaching;
mod c_api;
mod clients;
mod command_line;
mod compiled_out;
mod contexts;
mod cuda;
mod cutting;
mod damage;
mod encryption;
mod endings;
mod engines;
mod fields;
mod fleets;
mod folders;
mod folding;
mod foreign;
mod foreign_events;
mod gaps;
mod gpus;
mod healing;
mod host_safety;
mod hosts;
mod import_cases;
mod importing;
mod in_place;
mod incidents;
mod integrations;
mod joining;
mod layer;
mod manual;
mod on_demand;
mod perfetto;
mod protobuf_export;
mod protobuf_import;
mod protobuf_mutations;
mod querying;
mod recording;
mod resources;
mod running;
#[cfg(target_os = "linux")]
mod sampled_names;
mod sampling;
mod sharing;
mod snapshots;
mod support;
mod tasks;
mod tracy_builds;
mod tracy_devices;
mod tracy_names;
mod versions;
#[cfg(target_os = "linux")]
mod waits;
mod why;
mod zips;

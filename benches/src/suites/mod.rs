mod commands;
mod cores;
mod cpp;
mod cuda;
mod features;
mod gate;
mod incidents;
mod overhead;
mod peers;
mod production;
mod protobuf;
mod python;
mod queries;
mod sampling;
mod scale;
mod store;
mod tasks;
mod throughput;
mod viewer;
mod workload;

use crate::lab::Lab;

type Suite = fn(&Lab) -> anyhow::Result<()>;

pub const ALL: [(&str, Suite); 20] = [
    ("overhead", overhead::run),
    ("peers", peers::run),
    ("throughput", throughput::run),
    ("cores", cores::run),
    ("scale", scale::run),
    ("store", store::run),
    ("protobuf", protobuf::run),
    ("queries", queries::run),
    ("commands", commands::run),
    ("gate", gate::run),
    ("viewer", viewer::run),
    ("features", features::run),
    ("cpp", cpp::run),
    ("python", python::run),
    ("cuda", cuda::run),
    ("tasks", tasks::run),
    ("sampling", sampling::run),
    ("workload", workload::run),
    ("production", production::run),
    ("incidents", incidents::run),
];

mod features;
mod overhead;
mod peers;
mod sampling;
mod scale;
mod store;
mod throughput;
mod viewer;
mod workload;

use crate::lab::Lab;

type Suite = fn(&Lab) -> anyhow::Result<()>;

pub const ALL: [(&str, Suite); 9] = [
    ("overhead", overhead::run),
    ("peers", peers::run),
    ("throughput", throughput::run),
    ("scale", scale::run),
    ("store", store::run),
    ("viewer", viewer::run),
    ("features", features::run),
    ("sampling", sampling::run),
    ("workload", workload::run),
];

mod overhead;
mod peers;
mod scale;
mod store;
mod throughput;

use crate::lab::Lab;

type Suite = fn(&Lab) -> anyhow::Result<()>;

pub const ALL: [(&str, Suite); 5] = [
    ("overhead", overhead::run),
    ("peers", peers::run),
    ("throughput", throughput::run),
    ("scale", scale::run),
    ("store", store::run),
];

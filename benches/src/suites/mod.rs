mod overhead;
mod peers;
mod scale;
mod store;
mod throughput;
mod viewer;

use crate::lab::Lab;

type Suite = fn(&Lab) -> anyhow::Result<()>;

pub const ALL: [(&str, Suite); 6] = [
    ("overhead", overhead::run),
    ("peers", peers::run),
    ("throughput", throughput::run),
    ("scale", scale::run),
    ("store", store::run),
    ("viewer", viewer::run),
];

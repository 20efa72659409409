mod overhead;
mod peers;
mod scale;
mod throughput;

use crate::lab::Lab;

type Suite = fn(&Lab) -> anyhow::Result<()>;

pub const ALL: [(&str, Suite); 4] = [
    ("overhead", overhead::run),
    ("peers", peers::run),
    ("throughput", throughput::run),
    ("scale", scale::run),
];

use anyhow::anyhow;
use libdeflater::{CompressionLvl, Compressor, Decompressor};

use super::Codec;

pub static CODEC: Codec = Codec {
    id: 3,
    name: "gzip",
    purpose: "for readers that have nothing else",
    levels: Some((1..=12, 6)),
    compress: |raw, level| {
        let level =
            CompressionLvl::new(level.into()).map_err(|_| anyhow!("no gzip level {level}"))?;
        let mut compressor = Compressor::new(level);
        let mut stored = vec![0; compressor.gzip_compress_bound(raw.len())];
        let len = compressor.gzip_compress(raw, &mut stored)?;
        Ok(stored[..len].to_vec())
    },
    decompress: |stored, raw| {
        super::check_filled(Decompressor::new().gzip_decompress(stored, raw)?, raw)
    },
};

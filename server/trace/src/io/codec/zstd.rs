use super::Codec;

pub(super) static CODEC: Codec = Codec {
    id: 2,
    name: "zstd",
    purpose: "smallest; for traces that you keep",
    levels: Some((1..=22, 3)),
    compress: |raw, level| Ok(zstd::bulk::compress(raw, level.into())?),
    decompress: |stored, raw| {
        super::check_filled(zstd::bulk::decompress_to_buffer(stored, raw)?, raw)
    },
};

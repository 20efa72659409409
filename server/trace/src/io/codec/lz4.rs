use tickscope_wire::chunk;

use super::Codec;

pub(super) static CODEC: Codec = Codec {
    id: chunk::CODEC_LZ4,
    name: "lz4",
    purpose: "fastest; what programs send, so a capture stores it as it comes",
    levels: None,
    compress: |raw, _| Ok(chunk::lz4_compress(raw)),
    decompress: |stored, raw| Ok(chunk::lz4_decompress(stored, raw)?),
};

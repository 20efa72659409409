use super::Codec;

pub(super) static CODEC: Codec = Codec {
    id: tickscope_wire::chunk::CODEC_NONE,
    name: "none",
    purpose: "for a file system that compresses",
    levels: None,
    compress: |raw, _| Ok(raw.to_vec()),
    decompress: |stored, raw| {
        super::check_filled(stored.len(), raw)?;
        raw.copy_from_slice(stored);
        Ok(())
    },
};

//! Perfetto's packets, written by their field numbers and with none of the product's code.

use std::io::Write;

/// A message, to which each method adds a field.
#[derive(Clone, Default)]
pub struct Proto(pub Vec<u8>);

impl AsRef<[u8]> for Proto {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn proto() -> Proto {
    Proto::default()
}

impl Proto {
    fn varint(mut self, mut number: u64) -> Proto {
        while number > 0x7f {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
        self
    }

    pub fn int(self, field: u64, number: i64) -> Proto {
        self.varint(field << 3).varint(number as u64)
    }

    pub fn fixed(self, field: u64, bits: u64) -> Proto {
        let mut message = self.varint(field << 3 | 1);
        message.0.extend(bits.to_le_bytes());
        message
    }

    pub fn with(self, field: u64, bytes: impl AsRef<[u8]>) -> Proto {
        let mut message = self.varint(field << 3 | 2).varint(bytes.as_ref().len() as u64);
        message.0.extend(bytes.as_ref());
        message
    }
}

pub fn file(packets: impl IntoIterator<Item = Proto>) -> Vec<u8> {
    packets.into_iter().fold(proto(), |file, packet| file.with(1, packet)).0
}

/// A packet of the first sequence.
pub fn packet() -> Proto {
    proto().int(10, 1)
}

pub fn descriptor(track: Proto) -> Proto {
    packet().with(60, track)
}

/// Describes the thread with this id in process 10. Its track has the same id.
pub fn thread(tid: i64, name: &str) -> Proto {
    descriptor(proto().int(1, tid).with(4, proto().int(1, 10).int(2, tid).with(5, name)))
}

pub fn begin(track: i64, name: &str) -> Proto {
    proto().int(9, 1).int(11, track).with(23, name)
}

pub fn end(track: i64) -> Proto {
    proto().int(9, 2).int(11, track)
}

pub fn at(time: i64, event: Proto) -> Proto {
    packet().int(8, time).with(11, event)
}

pub fn interned(iid: i64, text: impl AsRef<[u8]>) -> Proto {
    proto().int(1, iid).with(2, text)
}

/// A packet that holds these bytes, compressed.
pub fn compressed(packets: &[u8]) -> Proto {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(packets).unwrap();
    proto().with(50, encoder.finish().unwrap())
}

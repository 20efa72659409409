//! Encodes the columns of a row group in memory.
//!
//! Most columns follow from an event's site or thread. The library would hash and compare each of their texts
//! in each row, which takes five times as long as all else. So their dictionaries are made here.

use std::borrow::Cow;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::{ColumnCloseResult, get_column_writer, get_typed_column_writer};
use parquet::data_type::DataType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterPropertiesPtr};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor};
use rustc_hash::FxHashMap;
use tickscope_wire::varint;

use crate::{Batch, Event};

/// The pages of a column, and what the file's footer says of them.
pub(super) type Encoded = (Bytes, ColumnCloseResult);

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(i64),
}

pub(super) fn properties() -> WriterPropertiesPtr {
    let mut properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_enabled(false)
        .set_offset_index_disabled(true)
        .set_statistics_enabled(EnabledStatistics::None);
    // A query of a range of time skips the row groups outside it.
    for times in ["start_ns", "unix_ns"] {
        properties = properties
            .set_column_encoding(times.into(), Encoding::DELTA_BINARY_PACKED)
            .set_column_statistics_enabled(times.into(), EnabledStatistics::Chunk);
    }
    Arc::new(
        properties.set_column_encoding("duration_ns".into(), Encoding::DELTA_BINARY_PACKED).build(),
    )
}

/// Takes the columns in the order of the schema.
pub(super) struct Columns<'a> {
    schema: &'a SchemaDescriptor,
    pub encoded: Vec<Encoded>,
}

impl Columns<'_> {
    pub(super) fn new(schema: &SchemaDescriptor) -> Columns<'_> {
        Columns { schema, encoded: Vec::new() }
    }

    fn next(&self) -> ColumnDescPtr {
        self.schema.column(self.encoded.len())
    }

    /// Adds a column whose cells seldom repeat.
    pub(super) fn varying<T: DataType>(
        &mut self,
        batch: &Batch,
        cell: impl Fn(&Event, &[u8]) -> Option<T::T>,
    ) -> Result<()> {
        let (mut values, mut present) =
            (Vec::with_capacity(batch.events.len()), vec![0; batch.events.len()]);
        for ((event, extra), is_present) in batch.iter().zip(&mut present) {
            if let Some(value) = cell(event, extra) {
                values.push(value);
                *is_present = 1;
            }
        }
        if values.is_empty() {
            return self.coded(&[], &vec![None; present.len()]);
        }
        let (column, mut pages) = (self.next(), TrackedWrite::new(Vec::new()));
        let levels = (column.max_def_level() > 0).then_some(&present[..]);
        let writer = get_column_writer(
            column,
            properties(),
            Box::new(SerializedPageWriter::new(&mut pages)),
        );
        let mut writer = get_typed_column_writer::<T>(writer);
        writer.write_batch(&values, levels, None)?;
        let closed = writer.close()?;
        self.encoded.push((pages.into_inner()?.into(), closed));
        Ok(())
    }

    /// Adds a column in which rows with one key have one cell. `cell` is asked only for the first of them.
    pub(super) fn repeating<'a>(
        &mut self,
        keys: &[u32],
        cell: impl Fn(usize) -> Option<Cell<'a>>,
    ) -> Result<()> {
        let (mut of_key, mut of_cell, mut cells) =
            (FxHashMap::default(), FxHashMap::default(), Vec::new());
        let mut code = |row: usize| {
            *of_key.entry(keys[row]).or_insert_with(|| {
                Some(*of_cell.entry(cell(row)?).or_insert_with_key(|cell| {
                    cells.push(cell.clone());
                    cells.len() as u32 - 1
                }))
            })
        };
        let codes = match is_constant(keys) {
            true => vec![code(0); keys.len()],
            false => (0..keys.len()).map(code).collect(),
        };
        self.coded(&cells, &codes)
    }

    /// Adds a column as a page with a dictionary, and a page with each row's place in it.
    fn coded(&mut self, cells: &[Cell<'_>], codes: &[Option<u32>]) -> Result<()> {
        let (column, mut dictionary, mut data) = (self.next(), Vec::new(), Vec::new());
        for cell in cells {
            match cell {
                Cell::Number(number) => dictionary.extend(number.to_le_bytes()),
                Cell::Text(text) => dictionary
                    .extend((text.len() as u32).to_le_bytes().iter().chain(text.as_bytes())),
            }
        }
        let (mut places, mut levels) =
            (Vec::from_iter(codes.iter().map(|code| code.unwrap_or(u32::MAX))), Vec::new());
        if column.max_def_level() > 0 {
            let present = Vec::from_iter(places.iter().map(|&place| u32::from(place != u32::MAX)));
            pack(&present, 1, &mut levels);
            data.extend((levels.len() as u32).to_le_bytes().iter().chain(&levels));
            places.retain(|&place| place != u32::MAX);
        }
        let width = cells.len().next_power_of_two().ilog2().max(1);
        data.push(width as u8);
        pack(&places, width, &mut data);

        let (mut pages, mut snappy) = (TrackedWrite::new(Vec::new()), snap::raw::Encoder::new());
        let mut writer = SerializedPageWriter::new(&mut pages);
        let first = Page::DictionaryPage {
            buf: snappy.compress_vec(&dictionary)?.into(),
            num_values: cells.len() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        let second = Page::DataPage {
            buf: snappy.compress_vec(&data)?.into(),
            num_values: codes.len() as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        let first = writer.write_page(CompressedPage::new(first, dictionary.len()))?;
        let second = writer.write_page(CompressedPage::new(second, data.len()))?;
        let metadata = ColumnChunkMetaData::builder(column)
            .set_compression(Compression::SNAPPY)
            .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
            .set_num_values(codes.len() as i64)
            .set_total_compressed_size((first.compressed_size + second.compressed_size) as i64)
            .set_total_uncompressed_size(
                (first.uncompressed_size + second.uncompressed_size) as i64,
            )
            .set_dictionary_page_offset(Some(first.offset as i64))
            .set_data_page_offset(second.offset as i64)
            .build()?;
        let closed = ColumnCloseResult {
            bytes_written: first.bytes_written + second.bytes_written,
            rows_written: codes.len() as u64,
            metadata,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        self.encoded.push((pages.into_inner()?.into(), closed));
        Ok(())
    }
}

fn is_constant(numbers: &[u32]) -> bool {
    numbers.iter().fold(0, |differing, &number| differing | number ^ numbers[0]) == 0
}

/// Appends numbers of `width` bits in Parquet's hybrid encoding: as one run if they are equal, and otherwise packed.
fn pack(numbers: &[u32], width: u32, out: &mut Vec<u8>) {
    let Some(first) = numbers.first() else { return };
    if is_constant(numbers) {
        varint::put(out, (numbers.len() as u64) << 1);
        return out.extend(&first.to_le_bytes()[..width.div_ceil(8) as usize]);
    }
    let groups = numbers.len().div_ceil(8);
    varint::put(out, (groups as u64) << 1 | 1);
    let (end, mut bits, mut len) = (out.len() + groups * width as usize, 0_u64, 0);
    for &number in numbers {
        (bits, len) = (bits | u64::from(number) << len, len + width);
        if len >= 32 {
            out.extend((bits as u32).to_le_bytes());
            (bits, len) = (bits >> 32, len - 32);
        }
    }
    out.extend(bits.to_le_bytes());
    out.resize(end, 0);
}

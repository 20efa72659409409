//! Makes one trace of many files, whose events stay where they are.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::Observer;
use crate::index::building::finish::write_index;
use crate::index::building::indexer::Indexer;
use crate::index::{ChunkFile, JoinedFile, Trace};
use crate::io::output::scratch_file;
use crate::store::derived_chunks::{DerivedChunks, FILE_SHIFT};

impl Trace {
    /// Writes one index of some of `paths` into an empty file, and opens that. The files must be captures, or the parts
    /// of one trace, in their order. One that is gone by now is left out.
    pub(crate) fn index_in_place(
        (paths, files): (&[PathBuf], &[JoinedFile]),
        index_file: File,
        mut warnings: Vec<String>,
        observer: Arc<dyn Observer>,
    ) -> Result<Trace> {
        let len = ChunkFile::new(index_file.try_clone()?)?.written();
        let index_file = Arc::new(index_file);
        let mut derived_chunks = DerivedChunks::behind(index_file.clone(), len);
        derived_chunks.base = u64::MAX << FILE_SHIFT;
        let mut indexer = Indexer::new(derived_chunks);
        let path_of = |file: &JoinedFile| &paths[file.number as usize];
        observer.begin(
            "indexing",
            files.iter().filter_map(|it| Some(path_of(it).metadata().ok()?.len())).sum(),
        );
        for (joined, path) in files.iter().map(|file| (file, path_of(file))) {
            let file = match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                opened => opened.with_context(|| format!("cannot read {}", path.display()))?,
            };
            indexer.files.push(*joined);
            indexer.read(&file, file.metadata()?.len(), &*observer)?;
            indexer.leave_file(path.clone());
        }
        indexer.plot_live_bytes(&mut Default::default(), &index_file, None, &observer)?;
        let earlier = indexer.earlier[..].into();
        let (mut index, derived_chunks) = indexer.finish()?;
        if warnings.is_empty() {
            index.warnings.iter().for_each(|warning| observer.warn(warning));
            warnings.append(&mut index.warnings);
        }
        index.warnings = warnings;
        write_index(Trace::from_scan((earlier, index_file), None, index, observer)?, derived_chunks)
    }
}

/// Lets any number of traces be open at once, with two descriptors between them.
#[derive(Default)]
pub struct Parking {
    /// Stands for the files that are opened for each read.
    unused: Option<Arc<File>>,
    copies: Option<Arc<File>>,
}

impl Parking {
    /// Closes a trace's file. It is opened for each read if it has a `path`, and otherwise copied.
    pub fn park(&mut self, mut trace: Trace, path: Option<PathBuf>) -> Result<Trace> {
        let shared = match (path, &mut self.copies) {
            _ if !trace.earlier.is_empty() => return Ok(trace),
            (Some(path), _) => {
                trace.earlier = [path].into();
                self.unused.get_or_insert_with(|| trace.file.clone())
            }
            (None, copies) => {
                let copies = match copies {
                    Some(copies) => copies,
                    none => none.insert(scratch_file()?.into()),
                };
                trace.base = (&**copies).seek(SeekFrom::End(0))?;
                (&*trace.file).rewind()?;
                io::copy(&mut &*trace.file, &mut &**copies)
                    .context("cannot write a scratch file; set TMPDIR")?;
                copies
            }
        };
        trace.file = shared.clone();
        Ok(trace)
    }
}

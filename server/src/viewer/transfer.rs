//! Whole traces that leave for the browser, or come from it.

use std::io::Seek;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::TryStreamExt;
use tickscope_trace::output::Output;
use tickscope_trace::transform::Thinning;
use tickscope_trace::{Observer, Selection, Source, Trace, transform};
use tokio_util::io::{ReaderStream, StreamReader};

/// A window as a `.json.gz` file that opens alone.
pub(super) fn download(trace: &Trace, selection: &Selection) -> Result<impl IntoResponse + use<>> {
    // The file never gets this name, and is gone with the last handle to it.
    let output = Output::create(&std::env::temp_dir().join("range.json.gz"), true)?;
    let thinning = Thinning { closes_frames: true, ..Thinning::default() };
    transform::filter(trace, selection, &thinning, &output, None)?;
    let mut file = output.file().try_clone()?;
    file.rewind()?;
    let headers = [
        (header::CONTENT_TYPE, "application/gzip".to_owned()),
        (header::CONTENT_LENGTH, file.metadata()?.len().to_string()),
        (header::CONTENT_DISPOSITION, "attachment; filename=range.json.gz".to_owned()),
    ];
    Ok((
        headers,
        Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 18)),
    ))
}

/// Stores a request's body in a scratch file.
pub(super) async fn receive(body: Body) -> Result<std::fs::File> {
    let mut file = tokio::fs::File::from_std(tickscope_trace::output::scratch_file()?);
    tokio::io::copy(
        &mut StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)),
        &mut file,
    )
    .await?;
    let mut file = file.into_std().await;
    file.rewind()?;
    Ok(file)
}

pub(super) fn open(file: std::fs::File, name: &Path, observer: Arc<dyn Observer>) -> Result<Trace> {
    Source::of_file(file, name, observer)?.into_trace()
}

//! Events that another library holds back, as CUPTI does. They are fetched before a pause, a flush or a sudden exit.

use once_cell::sync::OnceCell;

/// Records what it has. Its argument says whether the process is about to end.
pub type Source = extern "C" fn(bool);

static SOURCE: OnceCell<Source> = OnceCell::new();

pub(super) fn set_source(source: Source) {
    let _ = SOURCE.set(source);
}

pub(crate) fn fetch(is_ending: bool) {
    if let Some(source) = SOURCE.get() {
        source(is_ending);
    }
}

use log::{LevelFilter, Log, Metadata, Record, SetLoggerError};

/// A logger for the crate `log` that records each line as a message, and passes it on to another.
/// It needs the feature `log`.
///
/// ```
/// # tickscope::set_enabled(false);
/// tickscope::Logger::new().install(log::LevelFilter::Debug)?;
/// # Ok::<(), log::SetLoggerError>(())
/// ```
#[derive(Default)]
pub struct Logger(Option<Box<dyn Log>>);

impl Logger {
    /// A logger that only records.
    pub fn new() -> Logger {
        Logger(None)
    }

    /// A logger that also passes every line on to `inner`, which filters as it always did.
    pub fn forwarding(inner: impl Log + 'static) -> Logger {
        Logger(Some(Box::new(inner)))
    }

    /// Makes this the program's logger, for lines up to `level`.
    ///
    /// `tracing_subscriber`'s `init()` installs a logger too, which hands lines to a `TracingLayer`.
    /// After that, a logger that only records has nothing left to do, and this succeeds.
    pub fn install(self, level: LevelFilter) -> Result<(), SetLoggerError> {
        #[cfg(feature = "tracing")]
        let is_needed =
            self.0.is_some() || !crate::layer::EXISTS.load(std::sync::atomic::Ordering::Relaxed);
        #[cfg(not(feature = "tracing"))]
        let is_needed = true;
        let installed = log::set_boxed_logger(Box::new(self)).map(|()| log::set_max_level(level));
        installed.or_else(|taken| if is_needed { Err(taken) } else { Ok(()) })
    }
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        crate::types::COMPILED_IN || self.0.as_ref().is_some_and(|inner| inner.enabled(metadata))
    }

    fn log(&self, record: &Record<'_>) {
        crate::backend::log(record);
        self.0
            .iter()
            .filter(|inner| inner.enabled(record.metadata()))
            .for_each(|inner| inner.log(record));
    }

    fn flush(&self) {
        self.0.iter().for_each(|inner| inner.flush());
    }
}

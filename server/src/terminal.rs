//! All that reaches the user: results on stdout; status, progress and warnings on stderr.
//! Text from a trace or a client never gets there as control codes.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, Write};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use comfy_table::{CellAlignment, Table, presets};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use tickscope_trace::Observer;

use crate::system;

/// A step gets a bar only once it has taken this long.
const QUICK: Duration = Duration::from_millis(200);

/// Draws nothing unless stderr is a terminal.
static LINES: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static STEP: Mutex<Option<Step>> = Mutex::new(None);

struct Step {
    bar: ProgressBar,
    hidden_since: Option<Instant>,
}

/// Control codes, and the marks that would reorder the rest of a line.
fn is_unsafe(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with whatever a terminal would act on spelled as an escape.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let spell = |letter: char| {
        if is_unsafe(letter) { letter.escape_default().to_string() } else { letter.into() }
    };
    text.chars().map(spell).collect::<String>().into()
}

/// One line on stderr.
pub(crate) fn note(line: impl Display) {
    LINES.suspend(|| drop(writeln!(io::stderr(), "{}", plain(&line.to_string()))));
}

/// Prints a line that scripts wait for. It goes to stdout, and to stderr too if that leads elsewhere.
pub(crate) fn announce(line: impl Display) {
    LINES.suspend(|| drop(writeln!(io::stdout(), "{line}")));
    if !system::is_stdout_stderr() {
        note(line);
    }
}

/// Where results go.
pub(crate) fn results() -> io::BufWriter<io::StdoutLock<'static>> {
    end_progress();
    io::BufWriter::new(io::stdout().lock())
}

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Prints a result that holds no foreign text, or only text made [`plain`].
pub(crate) fn print(text: impl Display) -> Result<()> {
    let mut out = results();
    writeln!(out, "{text}")?;
    Ok(out.flush()?)
}

/// JSON text with the control codes that JSON allows raw escaped too.
pub(crate) fn plain_json(json: &str) -> String {
    json.chars().fold(String::with_capacity(json.len()), |mut out, letter| {
        match letter {
            '\u{7f}'.. if is_unsafe(letter) => drop(write!(out, "\\u{:04x}", letter as u32)),
            _ => out.push(letter),
        }
        out
    })
}

/// Rows under headings. A heading that begins with `>` has its column aligned to the right.
pub(crate) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    /// One long name must not widen every row.
    const WIDEST: usize = 100;
    let cell = |text: String| match plain(&text) {
        text if text.chars().count() > WIDEST => {
            text.chars().take(WIDEST - 1).chain(['…']).collect()
        }
        text => text.into_owned(),
    };
    let mut table = Table::new();
    table.load_preset(presets::NOTHING);
    table.set_header(headings.iter().map(|heading| heading.trim_start_matches('>')));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(cell)));
    for (column, heading) in table.column_iter_mut().zip(headings) {
        column.set_padding((0, 2));
        if heading.starts_with('>') {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    table.trim_fmt()
}

/// A line that stays at the bottom of a terminal.
pub(crate) fn status_line() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {wide_msg}")
        .unwrap_or(ProgressStyle::default_spinner());
    LINES.add(
        ProgressBar::new_spinner()
            .with_style(style)
            .with_finish(indicatif::ProgressFinish::AndClear),
    )
}

pub(crate) fn end_progress() {
    if let Some(step) = STEP.lock().ok().and_then(|mut step| step.take()) {
        step.bar.finish_and_clear();
        LINES.remove(&step.bar);
    }
}

/// Shows progress and warnings. `subject` names the file that warnings are about.
pub(crate) fn observer(subject: &std::path::Path) -> Arc<dyn Observer> {
    Arc::new(Console(subject.display().to_string()))
}

struct Console(String);

impl Observer for Console {
    fn begin(&self, step: &str, total: u64) {
        end_progress();
        let template = if total == 0 {
            "{spinner} {msg} {bytes}"
        } else {
            "{msg} {wide_bar} {percent}% ({eta})"
        };
        let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
        let bar = ProgressBar::hidden().with_style(style).with_message(step.to_owned());
        bar.set_length(total);
        if let Ok(mut step) = STEP.lock() {
            *step = Some(Step { bar, hidden_since: Some(Instant::now()) });
        }
    }

    fn advance(&self, units: u64) {
        if let Ok(mut step) = STEP.lock()
            && let Some(step) = &mut *step
        {
            if step.hidden_since.take_if(|since| since.elapsed() > QUICK).is_some() {
                LINES.add(step.bar.clone());
            }
            step.bar.inc(units);
        }
    }

    fn warn(&self, message: &str) {
        note(format_args!("warning: {}: {message}", self.0));
    }
}

//! Runs the commands of the manual, and follows its links.
//!
//! Each page gets a shell in a folder of its own, which looks like a checkout after a release build.
//! The commands of its `sh` and `console` blocks run there in order, and each must succeed. Every
//! line of output that a `console` block shows must be printed, but for its numbers and their units.
//! A comment on the line before a block changes that:
//!
//! - `<!-- not run: REASON -->` leaves the block out.
//! - `<!-- first line only: REASON -->` compares only the first line that each command shows.

mod page;
mod shell;

use std::collections::BTreeSet;
use std::sync::Mutex;

use regex::Regex;

use self::page::{Check, Page, Step};
use self::shell::Shell;
use crate::support::{Lab, cannot_sample};

/// The commands that begin so are run from no page, for these reasons.
const NEVER_RUN: [(&str, &str); 3] = [
    (".ci/", "it runs this test, or takes longer than all tests"),
    ("cargo test", "it runs other tests"),
    ("cargo run --release -p tickscope-benches", "the benchmarks take an hour"),
];

/// The examples mostly sleep, so a few pages can run side by side.
const PAGES_AT_ONCE: usize = 3;

#[test]
fn every_command_runs_and_prints_what_is_shown() {
    let pages = Page::all();
    assert!(pages.iter().flat_map(|page| &page.steps).any(|step| !step.output.is_empty()));
    let (waiting, failures) = (Mutex::new(pages.iter()), Mutex::new(Vec::new()));
    let next_page = || waiting.lock().unwrap().next();
    std::thread::scope(|scope| {
        for _ in 0..PAGES_AT_ONCE {
            // A skipped page is reported under the name of its thread.
            let thread = std::thread::Builder::new().name("manual".into());
            let started = thread.spawn_scoped(scope, || {
                while let Some(page) = next_page() {
                    let failure = run(page).err();
                    failures.lock().unwrap().extend(failure);
                }
            });
            started.unwrap();
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
}

/// Stops at the first command that fails, since later ones may need its files.
fn run(page: &Page) -> Result<(), String> {
    let samples =
        |step: &Step| reason_not_to_run(step).is_none() && step.command.contains("sample");
    if page.steps.iter().any(samples) && cannot_sample() {
        return Ok(());
    }
    let mut shell = None;
    for step in &page.steps {
        let place = format!("{}: {}", page.name, step.command);
        if let Some(reason) = reason_not_to_run(step) {
            println!("not run: {place} ({reason})");
            continue;
        }
        let (status, printed) = shell.get_or_insert_with(Shell::new).run(&step.command);
        check(step, status, &printed).map_err(|why| format!("{place}\n{why}:\n{printed}"))?;
        println!("ran: {place}");
    }
    Ok(())
}

fn reason_not_to_run(step: &Step) -> Option<&str> {
    match &step.check {
        Check::NotRun(reason) => Some(reason),
        _ => NEVER_RUN.iter().find(|(start, _)| step.command.starts_with(start)).map(|it| it.1),
    }
}

fn check(step: &Step, status: i32, printed: &str) -> Result<(), String> {
    // Whether `diff` finds a regression depends on timing.
    let is_regression = status == 1 && printed.contains("regression: ");
    if status != 0 && !is_regression {
        return Err(format!("ended with the status {status}"));
    }
    let compared = if step.check == Check::FirstLine { 1 } else { usize::MAX };
    let lines: BTreeSet<_> = printed.lines().map(stable_words).collect();
    let is_missing = |line: &&String| {
        let words = stable_words(line);
        !words.is_empty() && !lines.contains(&words)
    };
    let missing = step.output.iter().take(compared).find(is_missing);
    missing.map_or(Ok(()), |line| Err(format!("printed no line like `{line}`")))
}

/// The words of a line that are the same in every run.
fn stable_words(line: &str) -> Vec<&str> {
    const VARYING: [&str; 10] = ["ns", "µs", "ms", "s", "B", "kB", "MB", "GB", "-", "…"];
    let is_number = |word: &str| {
        word.trim_start_matches(['~', '+', '-', '≥']).starts_with(|it: char| it.is_ascii_digit())
    };
    line.split_whitespace()
        .map(|word| word.trim_matches(['(', ')', '.', ',', ':', ';']))
        .filter(|word| !is_number(word) && !VARYING.contains(word))
        .collect()
}

#[test]
fn other_numbers_pass_and_other_words_do_not() {
    let page = Page::parse("a.md", "```console\n$ report\nzone  p50\nstep  1.5 ms\n…\n```\n");
    let [step] = &page.steps[..] else { panic!() };
    assert_eq!(check(step, 0, "zone p50\nmix 2 s\nstep 980 µs\n"), Ok(()));
    assert!(check(step, 0, "zone p90\nstep 1.5 ms\n").is_err());
    assert!(check(step, 0, "zone p50\nmix 1.5 ms\n").is_err());
    assert!(check(step, 1, "zone p50\nstep 1.5 ms\n").is_err());
}

/// This also covers the commands within sentences and tables, and those that are not run.
#[test]
fn every_option_is_in_the_help_of_its_command() {
    let lab = Lab::new();
    let top_help = lab.collector("--help").succeeded().stdout;
    let option = Regex::new(r"--[a-z][a-z-]*").unwrap();
    let listed = Regex::new(r"(?m)^  ([a-z]+)  ").unwrap();
    let commands: Vec<_> = listed.captures_iter(&top_help).map(|it| it[1].to_owned()).collect();
    // What follows ` -- ` belongs to the program that is recorded.
    let call = Regex::new(r"^([a-z]+|--listen)\b(.*?)(?: -- |\n|$)").unwrap();
    let (mut unknown, mut checked) = (Vec::new(), 0);
    for page in Page::all() {
        let in_blocks = page.steps.iter().map(|step| step.command.as_str());
        for code in in_blocks.chain(page.code_spans()) {
            let code = code.rsplit("collector ").next().unwrap();
            let Some(found) = call.captures(code) else { continue };
            let help = match &found[1] {
                "--listen" => top_help.clone(),
                name if commands.iter().any(|it| it == name) && option.is_match(&found[2]) => {
                    lab.collector(&format!("{name} --help")).succeeded().stdout
                }
                _ => continue,
            };
            for used in option.find_iter(&found[2]).map(|it| it.as_str()) {
                checked += 1;
                if !option.find_iter(&help).any(|known| known.as_str() == used) {
                    unknown.push(format!("{}: {used} in `{code}`", page.name));
                }
            }
        }
    }
    assert!(checked > 0 && unknown.is_empty(), "{unknown:#?}");
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let pages = Page::all();
    let (mut broken, mut linked) = (Vec::new(), BTreeSet::new());
    for page in &pages {
        for link in page.links().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let path = if file.is_empty() { page.path() } else { page.path().with_file_name(file) };
            let Ok(path) = path.canonicalize() else {
                broken.push(format!("{}: {link} is no file", page.name));
                continue;
            };
            let target = pages.iter().find(|other| other.path() == path);
            if !anchor.is_empty() && !target.is_some_and(|it| it.anchors().any(|it| it == anchor)) {
                broken.push(format!("{}: {link} is no heading", page.name));
            }
            linked.extend((!file.is_empty()).then_some(path));
        }
    }
    let orphans = pages.iter().filter(|page| !linked.contains(&page.path()));
    broken.extend(orphans.map(|page| format!("no page links to {}", page.name)));
    assert!(broken.is_empty(), "{broken:#?}");
}

//! The commands, links and headings of the manual's Markdown files.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

/// The root of the checkout.
pub static ROOT: LazyLock<PathBuf> =
    LazyLock::new(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize().unwrap());

/// The languages of the blocks that hold no commands. One that is unknown might hide some.
const OTHER_LANGUAGES: [&str; 10] =
    ["c", "cmake", "cpp", "ini", "json", "python", "rust", "sql", "text", "toml"];

pub struct Page {
    /// Its path from the root of the checkout.
    pub name: String,
    pub steps: Vec<Step>,
    /// All that is outside of blocks.
    prose: String,
}

/// A command, with the output that the page shows for it.
pub struct Step {
    pub command: String,
    pub output: Vec<String>,
    pub check: Check,
}

/// What the comment before a block asks for.
#[derive(Clone, PartialEq)]
pub enum Check {
    AllLines,
    FirstLine,
    NotRun(String),
}

impl Page {
    pub fn all() -> Vec<Page> {
        let mut names = vec!["README.md".to_owned(), "examples/README.md".to_owned()];
        let mut folders = vec![ROOT.join("docs")];
        while let Some(folder) = folders.pop() {
            for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path);
                } else if path.extension().is_some_and(|it| it == "md") {
                    names.push(path.strip_prefix(&*ROOT).unwrap().display().to_string());
                }
            }
        }
        names.sort();
        let text = |name| std::fs::read_to_string(ROOT.join(name)).unwrap();
        names.iter().map(|name| Page::parse(name, &text(name))).collect()
    }

    pub fn parse(name: &str, text: &str) -> Page {
        let mut page = Page { name: name.to_owned(), steps: Vec::new(), prose: String::new() };
        let (mut lines, mut line_before) = (text.lines(), "");
        while let Some(line) = lines.next() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                let block = lines.by_ref().map(str::trim).take_while(|line| *line != "```");
                page.add_block(language, &block.collect::<Vec<_>>(), &Check::of(line_before));
            } else {
                page.prose.extend([line, "\n"]);
            }
            line_before = line;
        }
        page
    }

    fn add_block(&mut self, language: &str, lines: &[&str], check: &Check) {
        let prompt = match language {
            "sh" => "",
            "console" => "$ ",
            _ => {
                return assert!(
                    OTHER_LANGUAGES.contains(&language),
                    "{}: ```{language}",
                    self.name
                );
            }
        };
        let mut steps: Vec<Step> = Vec::new();
        for line in lines.iter().filter(|line| !line.is_empty()) {
            match (steps.last_mut(), line.strip_prefix(prompt)) {
                (Some(step), _) if goes_on(&step.command) => {
                    step.command.extend(["\n", without_comment(line)]);
                }
                (_, Some(command)) => steps.push(Step {
                    command: without_comment(command).to_owned(),
                    output: Vec::new(),
                    check: check.clone(),
                }),
                (Some(step), None) => step.output.push((*line).to_owned()),
                (None, None) => panic!("{}: no command prints `{line}`", self.name),
            }
        }
        self.steps.extend(steps);
    }

    pub fn path(&self) -> PathBuf {
        ROOT.join(&self.name)
    }

    pub fn links(&self) -> impl Iterator<Item = &str> {
        self.prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap())
    }

    pub fn code_spans(&self) -> impl Iterator<Item = &str> {
        self.prose.split('`').skip(1).step_by(2)
    }

    /// The anchors that GitHub gives the headings.
    pub fn anchors(&self) -> impl Iterator<Item = String> {
        let punctuation = Regex::new(r"[^\w -]").unwrap();
        self.prose.lines().filter(|line| line.starts_with('#')).map(move |line| {
            punctuation.replace_all(line, "").trim_start().replace(' ', "-").to_lowercase()
        })
    }
}

impl Check {
    fn of(line: &str) -> Check {
        let comment = line.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->"));
        match comment.map(|comment| comment.split_once(": ")) {
            None => Check::AllLines,
            Some(Some(("first line only", _))) => Check::FirstLine,
            Some(Some(("not run", reason))) => Check::NotRun(reason.to_owned()),
            Some(_) => panic!("expected `not run: REASON` or `first line only: REASON` in {line}"),
        }
    }
}

/// Whether the next line belongs to this command too.
fn goes_on(command: &str) -> bool {
    command.ends_with('\\') || command.starts_with("for ") && !command.ends_with("\ndone")
}

fn without_comment(line: &str) -> &str {
    line.split(" # ").next().unwrap().trim_end()
}

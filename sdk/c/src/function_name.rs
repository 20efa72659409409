//! Tells a function from others of its name, by what the compiler says of it.

use std::io::{Cursor, Write};

use tickscope_wire::meta::PARAMETERS_MARK;

/// The qualified name in a signature, and what follows it: `nn::Conv<T>::run` and `(int) const` in
/// `void nn::Conv<T>::run(int) const [with T = float]`. A signature that lacks the name stays whole.
fn split<'a>(signature: &'a str, name: &str) -> (&'a str, &'a str) {
    let is_whole_name = |&(at, _): &(usize, &str)| {
        signature[at + name.len()..].starts_with('(')
            && (at == 0 || signature[..at].ends_with([':', ' ', '*', '&']))
    };
    let Some((at, _)) = signature.match_indices(name).find(is_whole_name) else {
        return (signature, "");
    };
    let mut depth = 0;
    let before_path = signature[..at].rfind(|letter| {
        depth += i32::from(matches!(letter, '>' | ')')) - i32::from(matches!(letter, '<' | '('));
        depth == 0 && matches!(letter, ' ' | '*' | '&')
    });
    let (path, rest) = signature.split_at(at + name.len());
    // The instances of a template are one function.
    (&path[before_path.map_or(0, |at| at + 1)..], rest.split(" [").next().unwrap_or(rest))
}

/// Lends the name and the path of a zone that is named after its function. C has an empty `signature`.
pub fn with_name_and_path<T>(
    (name, signature): (&str, &str),
    (file, line): (&str, u32),
    lend: impl FnOnce(&[u8], &[u8]) -> T,
) -> T {
    let file = file.rsplit(['/', '\\']).next().unwrap_or(file);
    let is_lambda = name.ends_with("operator()") || name.ends_with("operator ()");
    let marks = ["<lambda", "(lambda", "(anonymous class)"];
    let is_lambda =
        is_lambda && marks.iter().any(|mark| signature.contains(mark) || name.contains(mark));
    // A text that does not fit is cut.
    let mut text = Cursor::new([0; 1024]);
    let _ = if is_lambda {
        write!(text, "lambda ({file}:{line})")
    } else if signature.is_empty() {
        write!(text, "{file}::{name}")
    } else {
        let (path, parameters) = split(signature, name);
        write!(text, "{path}{PARAMETERS_MARK}{parameters}")
    };
    let text = &text.get_ref()[..text.position() as usize];
    if is_lambda { lend(text, b"") } else { lend(name.as_bytes(), text) }
}

//! Finds the type that a method belongs to, in the path of an item inside that method.
//!
//! The paths come from `std::any::type_name`, whose format is not promised. At worst a change
//! there leaves a method's zone with its bare name.

/// `game::World<T>::step` for `game::World<T>::step::marker`.
pub(super) fn function_path(inner_path: &str) -> Option<&str> {
    Some(split_last(inner_path, "::")?.0.trim_end_matches("::{{closure}}"))
}

/// `World` for `game::World<T>::step`, where the function is `step`. `None` for a free function.
pub(super) fn owner<'a>(path: &'a str, function: &str) -> Option<&'a str> {
    let path = path.strip_suffix(function)?.strip_suffix("::")?;
    let parent = split_last(path, "::").map_or(path, |(_, last)| last);
    let Some(qualified) = parent.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) else {
        return parent.starts_with(char::is_uppercase).then(|| short_name(parent));
    };
    // `<Type as Trait>`, or from another module `<impl Trait for Type>` and `<impl Type>`.
    let full = match qualified.strip_prefix("impl ") {
        Some(rest) => split_last(rest, " for ").map_or(rest, |(_, owner)| owner),
        None => split_last(qualified, " as ").map_or(qualified, |(owner, _)| owner),
    };
    Some(short_name(full))
}

/// A type without its modules and generic arguments.
fn short_name(full: &str) -> &str {
    let last = split_last(full, "::").map_or(full, |(_, last)| last);
    last.split_once('<').filter(|_| !last.starts_with(['(', '['])).map_or(last, |(name, _)| name)
}

/// Splits at the last `separator` that is outside all brackets.
fn split_last<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let mut depth = 0_i32;
    for (at, letter) in text.char_indices().rev() {
        match letter {
            '>' if !text[..at].ends_with('-') => depth += 1,
            ')' | ']' => depth += 1,
            '<' | '(' | '[' => depth -= 1,
            _ if depth == 0 && text[at..].starts_with(separator) => {
                return Some((&text[..at], &text[at + separator.len()..]));
            }
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    #[test]
    fn owners() {
        let cases = [
            ("game::step::m", None),
            ("game::main::step::m", None),
            ("game::World::new::step::m", None),
            ("game::World::step::m", Some("World")),
            ("game::World::step::{{closure}}::m", Some("World")),
            ("game::Grid<_, a::B<3>>::step::m", Some("Grid")),
            ("<game::World as core::ops::Add<a::B>>::step::m", Some("World")),
            ("<a::Box<dyn Fn() -> a::B> as a::T>::step::m", Some("Box")),
            ("<u32 as game::Step>::step::m", Some("u32")),
            ("game::sim::<impl game::World>::step::m", Some("World")),
            ("game::sim::<impl a::Step for game::World<T>>::step::m", Some("World")),
        ];
        for (path, owner) in cases {
            assert_eq!(super::owner(super::function_path(path).unwrap(), "step"), owner, "{path}");
        }
    }
}

//! What `--where` takes.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::str::FromStr;

use regex::Regex;

use super::field::{Field, Number};

/// A test of one field. An event without that field passes only `Condition::of_group` for no value.
#[derive(Clone, Debug)]
pub struct Condition {
    /// The field's key.
    pub key: String,
    test: Test,
}

#[derive(Clone, Debug)]
enum Test {
    /// Whether the field must equal the value or differ from it, and that value as a text and as a
    /// number.
    Equals(bool, String, Option<Number>),
    Matches(Regex),
    /// The field as a report's group shows it, or that there is no such field.
    InGroup(Option<String>),
    Compares(&'static [Ordering], Number),
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Condition, String> {
        const OPERATORS: [&str; 8] = ["!=", "<=", ">=", "==", "=", "~", "<", ">"];
        let (key, rest) = text.split_at(text.find(['!', '<', '>', '=', '~']).unwrap_or(text.len()));
        let operator = OPERATORS.into_iter().find(|operator| rest.starts_with(operator));
        let Some(operator) = operator.filter(|_| !key.trim().is_empty()) else {
            return Err("expected KEY=VALUE, KEY!=VALUE, KEY~REGEX, or KEY with <, <=, > or >= and a number".into());
        };
        if rest.contains(" || ") {
            return Err(
                "conditions cannot be joined by `||`; for either of two values, write KEY~^(1|2)$"
                    .into(),
            );
        }
        // Spaces around the operator are not a part of the value.
        let value = &rest[operator.len()..];
        let value = if key.ends_with(' ') { value.trim_start() } else { value };
        let number = Number::parse(value.trim());
        let compares = |orders| {
            number
                .map(|number| Test::Compares(orders, number))
                .ok_or(format!("`{operator}` needs a number"))
        };
        let test = match operator {
            "~" => Test::Matches(Regex::new(value).map_err(|error| {
                error
                    .to_string()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .replace("error:", "its pattern is wrong:")
            })?),
            "<" => compares(&[Less])?,
            "<=" => compares(&[Less, Equal])?,
            ">" => compares(&[Greater])?,
            ">=" => compares(&[Greater, Equal])?,
            _ => Test::Equals(operator != "!=", value.to_owned(), number),
        };
        Ok(Condition { key: key.trim().to_owned(), test })
    }
}

impl Condition {
    /// What the calls in one row of a report have in common, if that is grouped by `key`.
    pub fn of_group(key: String, value: Option<String>) -> Condition {
        Condition { key, test: Test::InGroup(value) }
    }

    pub(crate) fn holds_without_field(&self) -> bool {
        matches!(self.test, Test::InGroup(None))
    }

    #[inline]
    pub(crate) fn holds(&self, field: &Field<'_>) -> bool {
        match (&self.test, field) {
            (Test::Equals(wanted, text, _), Field::Text(found)) => (found == text) == *wanted,
            (Test::Equals(wanted, _, number), Field::Number(found)) => {
                (number.and_then(|number| found.compare(number)) == Some(Equal)) == *wanted
            }
            (Test::InGroup(value), field) => value.as_ref() == Some(&field.to_string()),
            (Test::Matches(pattern), Field::Text(found)) => pattern.is_match(found),
            (Test::Matches(pattern), number) => pattern.is_match(&number.to_string()),
            (Test::Compares(orders, number), field) => field
                .as_number()
                .and_then(|found| found.compare(*number))
                .is_some_and(|it| orders.contains(&it)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::field::member;
    use super::*;

    #[test]
    fn each_operator_on_each_type() {
        let args = r#"{"id":18446744073709551615,"x":-0.5,"ok":true,"rank":"3","a.b":1,"a":{"c":"/x y"},"no":null}"#;
        let holds = |text: &str| {
            let condition: Condition = text.parse().unwrap();
            member(args, &condition.key).is_some_and(|field| condition.holds(&field))
        };
        let right = "id=18446744073709551615;id>18446744073709551614;id!=x;id~^184;id>1e19;x<0;x>=-0.5;x>-1;\
                     ok=true;rank=3;rank<10;a.b=1.0;a.b<1.5;a.c=/x y;a.c ~ ^/;ok == true";
        let wrong =
            "id=18446744073709551614;x>-0.5;ok!=true;ok>0;missing!=1;no=null;a.d=1;a.b>1;a.b>=1.5";
        right.split(';').for_each(|text| assert!(holds(text), "{text}"));
        wrong.split(';').for_each(|text| assert!(!holds(text), "{text}"));
        assert!(
            ["", "id", "=1", "id<x", "id~(", "id!1", "id=1 || id=2", "id~1 || id~2"]
                .iter()
                .all(|it| it.parse::<Condition>().is_err())
        );
    }
}

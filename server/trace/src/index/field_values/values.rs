use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::field::{Field, Number};

/// The number that stands for no value.
pub(crate) const NO_VALUE: u32 = 0;

/// Takes a third of the memory of a [`Field`].
#[derive(Clone, Copy)]
enum Stored {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(u32),
}

/// The values of a field, numbered from one up. Equal texts share a number.
#[derive(Default)]
pub(crate) struct Values {
    all: Vec<Stored>,
    texts: Vec<Arc<str>>,
    numbers_of_texts: FxHashMap<Arc<str>, u32>,
}

impl Values {
    /// A number that is above those of all values.
    pub(crate) fn end(&self) -> usize {
        self.all.len() + 1
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    #[inline]
    pub(crate) fn add(&mut self, field: &Field<'_>) -> u32 {
        let stored = match *field {
            Field::Number(Number::Float(float)) => Stored::Float(float),
            Field::Number(Number::Whole(whole)) => match (whole.try_into(), whole.try_into()) {
                (Ok(signed), _) => Stored::Signed(signed),
                (_, Ok(unsigned)) => Stored::Unsigned(unsigned),
                _ => return self.add_text(&whole.to_string()),
            },
            Field::Text(ref text) => return self.add_text(text),
        };
        self.all.push(stored);
        self.all.len() as u32
    }

    fn add_text(&mut self, text: &str) -> u32 {
        self.numbers_of_texts.get(text).copied().unwrap_or_else(|| {
            let text = Arc::<str>::from(text);
            self.all.push(Stored::Text(self.texts.len() as u32));
            self.texts.push(text.clone());
            self.numbers_of_texts.insert(text, self.all.len() as u32);
            self.all.len() as u32
        })
    }

    #[inline]
    pub(crate) fn get(&self, number: u32) -> Option<Field<'_>> {
        Some(match self.all[number.checked_sub(1)? as usize] {
            Stored::Signed(whole) => Field::Number(Number::Whole(whole.into())),
            Stored::Unsigned(whole) => Field::Number(Number::Whole(whole.into())),
            Stored::Float(float) => Field::Number(Number::Float(float)),
            Stored::Text(text) => Field::Text((*self.texts[text as usize]).into()),
        })
    }
}

//! What can be a field of a zone, and what can be plotted.

use core::fmt::Display;
use core::ops::Deref;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Bool(bool),
    Text(&'a str),
    Shown(&'a dyn Display),
}

/// What a macro is given for a field. `value` is that of a `Field` if the type is one. Otherwise the compiler
/// goes on through `Deref`, and finds that of [`Shown`].
pub struct Given<'a, T: ?Sized>(pub Shown<'a, T>);

pub struct Shown<'a, T: ?Sized>(pub &'a T);

impl<'a, T: Field + ?Sized> Given<'a, T> {
    #[inline(always)]
    pub fn value(&self) -> Value<'a> {
        self.0.0.to_value()
    }
}

impl<'a, T: ?Sized> Deref for Given<'a, T> {
    type Target = Shown<'a, T>;

    #[inline(always)]
    fn deref(&self) -> &Shown<'a, T> {
        &self.0
    }
}

impl<T: ?Sized> Shown<'_, T> {
    #[inline(always)]
    pub fn value(&self) -> Value<'_>
    where
        T: Text,
    {
        Value::Shown(&self.0)
    }
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be a field of a zone",
    label = "expected a number, a bool, a string or a value that implements `Display`"
)]
pub trait Text: Display {}

#[diagnostic::do_not_recommend]
impl<T: Display + ?Sized> Text for T {}

/// A value that is recorded as it is, with no formatting.
pub trait Field {
    fn to_value(&self) -> Value<'_>;
}

#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be plotted",
    label = "expected a primitive number"
)]
pub trait Number {
    fn to_f64(&self) -> f64;
}

macro_rules! numbers {
    ($($number:ty),* => |$this:ident| $value:expr) => {$(
        #[diagnostic::do_not_recommend]
        impl Number for $number {
            #[inline(always)]
            fn to_f64(&self) -> f64 {
                *self as f64
            }
        }

        #[diagnostic::do_not_recommend]
        impl Field for $number {
            #[inline(always)]
            fn to_value(&self) -> Value<'_> {
                let $this = *self;
                $value
            }
        }
    )*};
}

numbers!(i8, i16, i32, i64, isize => |n| Value::Signed(n as i64));
numbers!(u8, u16, u32, u64, usize => |n| Value::Unsigned(n as u64));
numbers!(f32, f64 => |n| Value::Float(n as f64));
numbers!(i128 => |n| n.try_into().map_or(Value::Float(n as f64), Value::Signed));
numbers!(u128 => |n| n.try_into().map_or(Value::Float(n as f64), Value::Unsigned));

#[diagnostic::do_not_recommend]
impl<T: Number> Number for &T {
    #[inline(always)]
    fn to_f64(&self) -> f64 {
        (**self).to_f64()
    }
}

#[diagnostic::do_not_recommend]
impl Field for bool {
    #[inline(always)]
    fn to_value(&self) -> Value<'_> {
        Value::Bool(*self)
    }
}

macro_rules! strings {
    ($($string:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl Field for $string {
            #[inline(always)]
            fn to_value(&self) -> Value<'_> {
                Value::Text(self)
            }
        }
    )*};
}

strings!(str);
#[cfg(feature = "std")]
strings!(String, std::borrow::Cow<'_, str>);

macro_rules! pointers {
    ($($pointer:ty),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: Field + ?Sized> Field for $pointer {
            #[inline(always)]
            fn to_value(&self) -> Value<'_> {
                (**self).to_value()
            }
        }
    )*};
}

pointers!(&T, &mut T);
#[cfg(feature = "std")]
pointers!(Box<T>, std::rc::Rc<T>, std::sync::Arc<T>);

//! The options of `plot_config!`, each a method, so that a wrong one is an ordinary type error.

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Unit {
    Number,
    Bytes,
    Percent,
    Nanoseconds,
    Watts,
}

#[derive(Clone, Copy)]
pub struct PlotStyle {
    pub unit: Unit,
    pub step: bool,
    pub fill: bool,
    pub color: Option<u32>,
}

impl PlotStyle {
    pub const DEFAULT: Self = Self { unit: Unit::Number, step: false, fill: false, color: None };

    #[inline]
    pub fn unit(self, unit: Unit) -> Self {
        Self { unit, ..self }
    }

    #[inline]
    pub fn step(self, step: bool) -> Self {
        Self { step, ..self }
    }

    #[inline]
    pub fn fill(self, fill: bool) -> Self {
        Self { fill, ..self }
    }

    #[inline]
    pub fn color(self, color: u32) -> Self {
        Self { color: Some(color), ..self }
    }
}

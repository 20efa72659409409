//! Only on Linux are the interpreter's calls into the C library followed.

pub fn install(_: pyo3::Python<'_>) {}

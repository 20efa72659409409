//! The same test under the rules of edition 2021.

#[path = "../../drop_order/cases.rs"]
mod cases;

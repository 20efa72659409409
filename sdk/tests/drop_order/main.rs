//! An instrumented function drops what it holds in the same order as without the attribute.

use tickscope as prof;

mod cases;

//! Two irregular call trees, which are the same code for tickscope, for its peers and for no
//! profiler at all.
//!
//! | | `tree` | `service` |
//! |---|---|---|
//! | Functions | 64 | 128 |
//! | Calls that each makes, at random | 0 to 3 | 0 to 2, and most often 1 |
//! | Depth | Up to 9 | Up to 40 |
//! | Fields | A number on one zone in 8 | Texts, floats, hashes and bools on three zones in 8 |
//! | Plot samples | One for 64 zones | One for 16 zones |
//!
//! `service` is the check on `tree`: nothing is tuned on it.

use std::cell::Cell;
use std::hint::black_box;

/// One function of a tree. It takes the number of zones that are open, its own included.
pub type Function = fn(&mut Walk, u32);

/// What a tree's functions do beside recording.
pub struct Shape {
    /// The most zones that are open at once.
    pub depth: u32,
    /// A function makes one of these numbers of calls.
    pub calls: [u8; 8],
}

/// The shape of `tree`.
pub const TREE: Shape = Shape { depth: 9, calls: [0, 0, 1, 1, 2, 2, 3, 3] };
/// The shape of `service`.
pub const SERVICE: Shape = Shape { depth: 40, calls: [0, 1, 1, 1, 1, 1, 2, 2] };

const ROUTES: [&str; 8] = [
    "/",
    "/login",
    "/api/v2/orders",
    "/api/v2/orders/{id}/items",
    "/api/v2/users/{id}",
    "/static/app.js",
    "/healthz",
    "/api/v2/search?scope=catalog&sort=price",
];

thread_local! {
    /// Goes on from walk to walk, so that no processor can learn the calls.
    static RANDOM: Cell<u64> = const { Cell::new(0x2545_f491_4f6c_dd1d) };
    static WORK: Cell<usize> = const { Cell::new(0) };
}

/// Makes each function that this thread calls from now on hash so many words.
pub fn set_work(words: usize) {
    WORK.set(words);
}

/// A run through a tree, which ends after a given number of zones.
pub struct Walk {
    random: u64,
    zones_left: u64,
    data: Vec<u64>,
}

impl Walk {
    /// Calls functions from the top of the tree until `zones` of them have run.
    pub fn run<const N: usize>(functions: &[Function; N], zones: u64) {
        let data = (0..WORK.get() as u64).collect();
        let mut walk = Walk { random: RANDOM.get(), zones_left: zones, data };
        while walk.zones_left > 0 {
            walk.call(functions, 0);
        }
        RANDOM.set(walk.random);
    }

    /// The next random number.
    #[inline(always)]
    pub fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random >> 32
    }

    /// A random path, as a web server sees them.
    #[inline(always)]
    pub fn route(&mut self) -> &'static str {
        ROUTES[self.random() as usize % ROUTES.len()]
    }

    /// The body of every function.
    #[inline(always)]
    pub fn descend<const N: usize>(
        &mut self,
        shape: &Shape,
        functions: &[Function; N],
        depth: u32,
    ) {
        if !self.data.is_empty() {
            self.hash();
        }
        let calls = if depth < shape.depth { shape.calls[self.random() as usize % 8] } else { 0 };
        for _ in 0..calls {
            if self.zones_left > 0 {
                self.call(functions, depth);
            }
        }
    }

    #[inline(always)]
    fn call<const N: usize>(&mut self, functions: &[Function; N], depth: u32) {
        self.zones_left -= 1;
        functions[self.random() as usize % N](self, depth + 1);
    }

    /// Four sums at once keep the processor busy, so that a zone cannot hide in its idle units.
    #[inline(never)]
    fn hash(&self) {
        let mix =
            |sum: u64, word: u64| (sum.rotate_left(5) ^ word).wrapping_mul(0x517c_c1b7_2722_0a95);
        let fold =
            |sums: [u64; 4], words: &[u64; 4]| std::array::from_fn(|at| mix(sums[at], words[at]));
        black_box(self.data.as_chunks().0.iter().fold([0; 4], fold));
    }
}

/// Defines `tree(zones)` and `service(zones)`. They record through two macros, which take what
/// tickscope's `zone!` and `plot!` take.
#[macro_export]
macro_rules! call_trees {
    ($zone:ident, $plot:ident) => {
        $crate::call_trees!(@define tree TREE 64, $zone $plot, a b c d e f g h);
        $crate::call_trees!(@define service SERVICE 128, $zone $plot, a b c d e f g h i j k l m n o p);
    };
    (@define $tree:ident $shape:ident $len:literal, $zone:ident $plot:ident, $($group:ident)*) => {
        /// Runs so many zones of this tree.
        pub fn $tree(zones: u64) {
            use $crate::trees::{Function, Walk, $shape as SHAPE};
            static FUNCTIONS: [Function; $len] = [$(
                $crate::call_trees!(@function $tree $group 0, $zone $plot),
                $crate::call_trees!(@function $tree $group 1, $zone $plot),
                $crate::call_trees!(@function $tree $group 2, $zone $plot),
                $crate::call_trees!(@function $tree $group 3, $zone $plot),
                $crate::call_trees!(@function $tree $group 4, $zone $plot),
                $crate::call_trees!(@function $tree $group 5, $zone $plot),
                $crate::call_trees!(@function $tree $group 6, $zone $plot),
                $crate::call_trees!(@function $tree $group 7, $zone $plot),
            )*];
            Walk::run(&FUNCTIONS, zones);
        }
    };
    (@function $tree:ident $group:ident $member:tt, $zone:ident $plot:ident) => {
        |walk, depth| {
            // Without a profiler the functions would otherwise be one, with no jump to mispredict.
            ::std::hint::black_box(concat!(stringify!($group), $member).as_ptr());
            $crate::call_trees!(
                @record $tree $group $member, $zone $plot walk,
                concat!(stringify!($tree), "_", stringify!($group), $member)
            );
            walk.descend(&SHAPE, &FUNCTIONS, depth);
        }
    };
    (@record tree $group:ident 0, $zone:ident $plot:ident $walk:ident, $name:expr) => {
        $zone!($name, entity = $walk.random() % 100_000);
    };
    (@record tree a 1, $zone:ident $plot:ident $walk:ident, $name:expr) => {
        $zone!($name);
        $plot!("contacts", $walk.random() % 1000);
    };
    (@record service $group:ident 0, $zone:ident $plot:ident $walk:ident, $name:expr) => {
        $zone!($name, route = $walk.route(), status = 200 + $walk.random() % 4 * 100);
    };
    (@record service $group:ident 1, $zone:ident $plot:ident $walk:ident, $name:expr) => {
        $zone!($name, score = $walk.random() as f32 / 1e9, cached = $walk.random() % 4 == 0);
    };
    (@record service $group:ident 2, $zone:ident $plot:ident $walk:ident, $name:expr) => {
        $zone!($name, key = $walk.random() << 32 | $walk.random(), skew = $walk.random() as i8);
    };
    (@record service $group:ident 3, $zone:ident $plot:ident $walk:ident, $name:expr) => {
        $zone!($name);
        if $walk.random() % 2 == 0 {
            $plot!(concat!("queue_", stringify!($group)), $walk.random() as f64 / 7.0);
        }
    };
    (@record $tree:ident $group:ident $member:tt, $zone:ident $plot:ident $walk:ident, $name:expr) => {
        $zone!($name);
    };
}

/// The trees with no profiler and no fields. What a zone costs while recording is off is the difference
/// from these, since it then evaluates no field.
pub mod bare {
    macro_rules! discard {
        ($($arguments:tt)*) => {};
    }
    call_trees!(discard, discard);
}

/// The trees with no profiler. What a recorded zone costs is the difference from these.
pub mod unrecorded {
    macro_rules! evaluate {
        ($name:expr $(, $key:ident = $value:expr)*) => { $(::std::hint::black_box($value);)* };
    }
    macro_rules! evaluate_sample {
        ($name:expr, $value:expr) => {
            ::std::hint::black_box($value);
        };
    }
    call_trees!(evaluate, evaluate_sample);

    /// The counterpart of the load with this name. One that is no tree only records.
    pub fn named(load: &str) -> fn(u64) {
        match load {
            "tree" | "tree-of-spans" | "tree-of-idle-spans" => tree,
            "service" => service,
            _ => |_| {},
        }
    }
}

//! The macros. Each puts its work behind the constant `COMPILED_IN`, so that without the feature
//! the arguments are type-checked and then discarded, even in a debug build.

/// Records a zone from here to the end of the enclosing block.
///
/// The name is a constant. Fields are numbers, bools or strings, and are evaluated only while
/// recording is on.
///
/// ```
/// # tickscope::set_enabled(false);
/// tickscope::zone!("physics");
/// tickscope::zone!("solve", bodies = 12, solver = "jacobi");
/// ```
///
/// A zone belongs to its thread, so it must end before an `.await`.
#[macro_export]
macro_rules! zone {
    ($($arguments:tt)*) => {
        let _zone = $crate::open_zone!($($arguments)*);
    };
}

/// Like [`zone!`], but returns the [`Zone`](crate::Zone), which ends when it is dropped.
///
/// ```
/// # tickscope::set_enabled(false);
/// let zone = tickscope::open_zone!("read");
/// let bytes = vec![0_u8; 64];
/// tickscope::zone_fields!(zone, bytes = bytes.len());
/// drop(zone);
/// ```
#[macro_export]
macro_rules! open_zone {
    ($name:expr $(, $key:ident = $value:expr)* $(,)?) => {
        $crate::__open_zone!($crate::zone_site!($name), |id| {
            $crate::Zone::__open(id, $crate::__fields!($($key = $value),*))
        })
    };
}

/// Like [`open_zone!`], with a name that is formatted at run time.
///
/// ```
/// # tickscope::set_enabled(false);
/// let level = "cave";
/// let _zone = tickscope::open_zone_fmt!("load {level}");
/// ```
#[macro_export]
macro_rules! open_zone_fmt {
    ($format:literal $($arguments:tt)*) => {
        $crate::__open_zone!($crate::zone_site!($format), |id| {
            $crate::Zone::__open_named(id, ::core::format_args!($format $($arguments)*))
        })
    };
}

/// Adds fields to an open [`Zone`](crate::Zone). Of two with one key, the later counts.
#[macro_export]
macro_rules! zone_fields {
    ($zone:expr $(, $key:ident = $value:expr)+ $(,)?) => {
        if $crate::__private::COMPILED_IN {
            let zone: &$crate::Zone = &$zone;
            if zone.__is_recorded() {
                zone.__add($crate::__fields!($($key = $value),+));
            }
        }
    };
}

/// Ends a [`Zone`](crate::Zone) and makes it the next one, on a single reading of the clock.
///
/// ```
/// # tickscope::set_enabled(false);
/// let mut phase = tickscope::open_zone!("parse");
/// tickscope::next_zone!(phase, "check");
/// tickscope::next_zone!(phase, "emit", files = 3);
/// ```
#[macro_export]
macro_rules! next_zone {
    ($zone:expr, $name:expr $(, $key:ident = $value:expr)* $(,)?) => {
        if $crate::__private::COMPILED_IN {
            let zone: &mut $crate::Zone = &mut $zone;
            match $crate::zone_site!($name).__zone_id() {
                ::core::option::Option::Some(id) => {
                    zone.__next(id, $crate::__fields!($($key = $value),*))
                }
                ::core::option::Option::None => *zone = $crate::Zone::__NONE,
            }
        }
    };
}

/// Makes the [`Site`](crate::Site) that [`FutureExt::in_zone`](crate::FutureExt::in_zone) needs:
/// a constant name, and this place in the source.
#[macro_export]
macro_rules! zone_site {
    ($name:expr $(,)?) => {
        $crate::__site!($name, ::core::option::Option::None)
    };
}

/// Records a sample of a plot. The name is a constant; the value is any primitive number, and is
/// kept as an `f64`.
///
/// ```
/// # tickscope::set_enabled(false);
/// tickscope::plot!("mem", 1024_u64);
/// ```
#[macro_export]
macro_rules! plot {
    ($name:expr, $value:expr $(,)?) => {
        $crate::__event!($name, |id| {
            $crate::__private::plot(id, $crate::__private::Number::to_f64(&$value))
        })
    };
}

/// Says how a plot is drawn. It takes effect even while recording is off.
///
/// | Option | Meaning |
/// |---|---|
/// | `unit` | `Number`, `Bytes`, `Percent`, `Nanoseconds` or `Watts`. |
/// | `step` | Whether a value holds until the next, instead of sloping towards it. |
/// | `fill` | Whether the area under the line is filled. |
/// | `color` | `0xRRGGBB`. |
///
/// ```
/// tickscope::plot_config!("mem", unit = Bytes, step = true, fill = true, color = 0xcc6600);
/// ```
#[macro_export]
macro_rules! plot_config {
    ($name:expr $(, $option:ident = $value:expr)* $(,)?) => {
        if $crate::__private::COMPILED_IN {
            $crate::__private::configure_plot($name, {
                #[allow(unused_imports)]
                use $crate::__private::Unit::*;
                $crate::__private::PlotStyle::DEFAULT$(.$option($value))*
            })
        }
    };
}

/// Records a line of text, formatted as by [`format!`] but without allocating.
///
/// ```
/// # tickscope::set_enabled(false);
/// tickscope::message!("{} contacts", 3);
/// ```
#[macro_export]
macro_rules! message {
    ($($arguments:tt)+) => {
        $crate::__event!("", |id| {
            $crate::__private::message(id, ::core::format_args!($($arguments)+))
        })
    };
}

/// Says that this moment is worth keeping, and why. The text is formatted as by [`message!`].
///
/// Where only incidents are saved, as with `collector --keep-when`, the time around it becomes one.
/// In any trace it is a message of the level `trigger`.
///
/// ```
/// # tickscope::set_enabled(false);
/// tickscope::trigger!("queue is full");
/// ```
#[macro_export]
macro_rules! trigger {
    ($($arguments:tt)+) => {
        $crate::__event!(__trigger_id, "", |id| {
            $crate::__private::trigger(id, ::core::format_args!($($arguments)+))
        })
    };
}

/// Marks the boundary between two frames. With a name, it marks a series of its own.
///
/// ```
/// # tickscope::set_enabled(false);
/// tickscope::frame!();
/// tickscope::frame!("audio");
/// ```
#[macro_export]
macro_rules! frame {
    () => {
        $crate::frame!("frame")
    };
    ($name:expr $(,)?) => {
        if $crate::__private::COMPILED_IN {
            $crate::__private::frame($crate::zone_site!($name).__event_id());
        }
    };
}

/// Starts a flow, which is drawn as an arrow, in the calling thread's open zone, and returns the
/// [`Flow`](crate::Flow).
///
/// ```
/// # tickscope::set_enabled(false);
/// tickscope::zone!("submit");
/// let flow = tickscope::flow!("job");
/// std::thread::spawn(|| {
///     tickscope::zone!("run");
///     flow.arrive();
/// });
/// ```
#[macro_export]
macro_rules! flow {
    ($name:expr $(,)?) => {
        $crate::Flow::__start($crate::zone_site!($name))
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __site {
    // The attribute cannot see the `impl` block around a method, but the path of an item in the
    // method's body names it.
    (fn $name:expr, $color:expr) => {{
        fn tickscope_marker() -> &'static ::core::primitive::str {
            ::core::any::type_name_of_val(&tickscope_marker)
        }
        $crate::__site!($name, $color, ::core::option::Option::Some(tickscope_marker))
    }};
    ($name:expr, $color:expr) => {
        $crate::__site!($name, $color, ::core::option::Option::None)
    };
    ($name:expr, $color:expr, $path:expr) => {{
        static TICKSCOPE_SITE: $crate::Site =
            $crate::Site::__new($name, ::core::file!(), ::core::line!(), $color, $path);
        &TICKSCOPE_SITE
    }};
}

#[doc(hidden)]
#[macro_export]
macro_rules! __fields {
    ($($key:ident = $value:expr),*) => {
        &[$((
            {
                static TICKSCOPE_KEY: $crate::__private::Key =
                    $crate::__private::Key::new(::core::stringify!($key));
                &TICKSCOPE_KEY
            },
            $crate::__private::Given($crate::__private::Shown(&$value)).value(),
        )),*]
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __open_zone {
    ($site:expr, |$id:ident| $open:expr) => {
        if $crate::__private::COMPILED_IN {
            match $site.__zone_id() {
                ::core::option::Option::Some($id) => $open,
                ::core::option::Option::None => $crate::Zone::__NONE,
            }
        } else {
            $crate::Zone::__NONE
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __event {
    ($name:expr, |$id:ident| $record:expr) => {
        $crate::__event!(__event_id, $name, |$id| $record)
    };
    ($find_id:ident, $name:expr, |$id:ident| $record:expr) => {
        if $crate::__private::COMPILED_IN {
            if let ::core::option::Option::Some($id) = $crate::zone_site!($name).$find_id() {
                $record;
            }
        }
    };
}

use tickscope::instrument_zone;

#[instrument_zone]
struct NotAFunction;

#[instrument_zone]
const fn at_compile_time() {}

#[instrument_zone(colour = 1)]
fn unknown_option() {}

#[instrument_zone(name = "a", name = "b")]
fn repeated_option() {}

#[instrument_zone(color = "red")]
fn wrong_color() {}

#[instrument_zone(name = "all")]
impl NotAFunction {}

#[instrument_zone]
async fn across_await() {
    tickscope::zone!("held");
    async {}.await;
}

fn main() {}

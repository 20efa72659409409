fn spawn(_: impl Future + Send) {}

fn main() {
    spawn(async {
        let _held = tickscope::open_zone!("held");
        async {}.await;
    });
}

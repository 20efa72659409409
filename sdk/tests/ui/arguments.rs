fn main() {
    tickscope::zone!("zone", list = vec![1_u8]);
    tickscope::plot!("plot", "text");
    tickscope::message!("{}");
}

fn main() {
    let _name = "made at run time";
    tickscope::zone!(_name);
}

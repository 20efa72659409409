//! Runs a loop with the widest vector instructions that the processor has. Its result is the same.
#![allow(unsafe_code)]

/// Calls `work`, which must be marked `#[inline(always)]` to be compiled a second time, for AVX2.
///
/// What `work` writes to comes as `state`, which the compiler then knows to overlap nothing else.
#[inline(always)]
pub fn widest<State, T>(state: &mut State, work: impl FnOnce(&mut State) -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2<State, T>(state: &mut State, work: impl FnOnce(&mut State) -> T) -> T {
            work(state)
        }
        // SAFETY: the processor has the feature.
        return unsafe { with_avx2(state, work) };
    }
    work(state)
}

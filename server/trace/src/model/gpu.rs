//! What the categories and names of zones say about GPUs. Those are PyTorch's, and every export keeps them.

/// The category of work on a device that has no category of its own.
pub(crate) const DEVICE_WORK: &str = "device work";
/// The name of a track with one thread's calls of CUDA begins so, and ends in that thread's id.
const CALLS_OF: &str = "CUDA calls of thread ";

/// Whether a zone of this category keeps a device busy.
pub(crate) fn is_work(category: &str) -> bool {
    ["kernel", "gpu_memcpy", "gpu_memset", "Kernel", "Memcpy", "Memset", DEVICE_WORK]
        .contains(&category)
}

/// Whether it lies on a device's track. PyTorch also mirrors the host's zones and waits there.
pub(crate) fn is_on_device(category: &str) -> bool {
    is_work(category) || ["gpu_user_annotation", "cuda_sync"].contains(&category)
}

/// Whether it is a call of CUDA or HIP.
pub(crate) fn is_call(category: &str) -> bool {
    ["cuda_runtime", "cuda_driver", "Runtime"].contains(&category)
}

/// Whether it is such a call that lasts until the device has done its work.
pub(crate) fn is_wait(category: &str, name: &str) -> bool {
    is_call(category) && ["Synchronize", "Memcpy", "Free"].iter().any(|part| name.contains(part))
}

/// The thread whose calls a track has. It is `Some(None)` for the track of CUDA's waits, which has no one thread.
pub(crate) fn caller_of(track: &str) -> Option<Option<i64>> {
    (track == "CUDA waits")
        .then_some(None)
        .or_else(|| Some(Some(track.strip_prefix(CALLS_OF)?.parse().ok()?)))
}

/// Whether a zone is a part of an exchange between ranks, in which all wait for the last.
pub(crate) fn is_collective(name: &str) -> bool {
    let name = name.to_ascii_lowercase().replace('_', "");
    let parts =
        ["nccl", "rccl", "gloo:", "c10d::", "allreduce", "allgather", "alltoall", "reducescatter"];
    parts.iter().any(|part| name.contains(part))
}

/// Whether a field only numbers PyTorch's or CUDA's own records.
pub(crate) fn is_bookkeeping(key: &str) -> bool {
    const KEYS: [&str; 10] = [
        "Ev Idx",
        "External id",
        "Fwd thread id",
        "Python id",
        "Python module id",
        "Python parent id",
        "Record function id",
        "Sequence number",
        "cbid",
        "correlation",
    ];
    KEYS.contains(&key)
}

/// A kernel's name as people read it: with no result, parameters or long template arguments.
pub fn short_kernel_name(name: &str) -> String {
    const MOST: usize = 80;
    if name.len() <= MOST / 2 || !name.contains(['<', '(']) {
        return name.into();
    }
    let whole = name
        .trim_start_matches("void ")
        .replace("(anonymous namespace)::", "")
        .replace("at::native::", "");
    let mut depth = 0_i32;
    let is_parameters = |letter: char| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        letter == '(' && depth == 0
    };
    let head = &whole[..whole.find(is_parameters).filter(|&at| at > 0).unwrap_or(whole.len())];
    // The first arguments of a template often tell most, as in `elementwise_kernel<4, MulFunctor<float>…`.
    if head.chars().count() > MOST { format!("{head:.MOST$}…") } else { head.into() }
}

#[test]
fn a_kernels_name_loses_only_what_tells_least() {
    for (whole, short) in [
        ("Memcpy HtoD (Pinned -> Device)", "Memcpy HtoD (Pinned -> Device)"),
        (
            "void at::native::(anonymous namespace)::softmax<float, 4>(float*, int)",
            "softmax<float, 4>",
        ),
        (
            "void apply<Functor<int (*)(int)>>(float const*, float*, long)",
            "apply<Functor<int (*)(int)>>",
        ),
    ] {
        assert_eq!(short_kernel_name(whole), short);
    }
}

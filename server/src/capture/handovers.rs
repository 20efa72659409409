//! The socket at which programs of this machine hand over their black boxes. Any user can connect to it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SocketAddrUnix, SocketFlags, SocketType};
use tickscope_ring::blackbox::{self, Handover};
use tickscope_trace::store::recover::BlackBox;
use tickscope_wire::meta;
use tokio::net::UnixListener;

const FILES: usize = blackbox::JOURNALS + 2;
/// Descriptors in the queue count towards the sender's limit on open files, which is often 1,024. A collector
/// that is suspended must leave the program some.
const QUEUE: i32 = 128;
/// Past this many connections that have sent nothing yet, the oldest is dropped.
const MAX_WAITING: usize = 512;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub(super) struct Handovers {
    listener: UnixListener,
    token: Option<String>,
    waiting: VecDeque<OwnedFd>,
}

impl Handovers {
    pub(super) fn bind(collector: SocketAddr, token: Option<String>) -> Option<Handovers> {
        let name = SocketAddrUnix::new_abstract_name(blackbox::socket_name(collector).as_bytes());
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None).ok()?;
        net::bind(&socket, &name.ok()?).and_then(|()| net::listen(&socket, QUEUE)).ok()?;
        let listener = UnixListener::from_std(socket.into()).ok()?;
        Some(Handovers { listener, token, waiting: VecDeque::new() })
    }

    /// Returns once somebody has connected.
    pub(super) async fn arrival(&mut self) {
        match self.listener.accept().await.and_then(|(socket, _)| socket.into_std()) {
            Ok(socket) => self.waiting.push_back(socket.into()),
            Err(_) => std::future::pending().await,
        }
    }

    /// The boxes that have come, the oldest first.
    pub(super) fn receive(&mut self) -> Vec<BlackBox> {
        let accepted = std::iter::from_fn(|| net::accept_with(&self.listener, FLAGS).ok());
        self.waiting.extend(accepted.take(MAX_WAITING));
        let mut boxes = Vec::new();
        self.waiting.retain(|socket| match read_box(socket, self.token.as_deref()) {
            Err(error) => error.kind() == io::ErrorKind::WouldBlock,
            Ok(black_box) => {
                boxes.extend(black_box);
                false
            }
        });
        self.waiting.drain(..self.waiting.len().saturating_sub(MAX_WAITING));
        boxes
    }
}

/// `None` if what has come is no box, or lacks the token.
fn read_box(socket: &OwnedFd, token: Option<&str>) -> io::Result<Option<BlackBox>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(FILES))];
    let (mut message, mut control) = ([0; 256], RecvAncillaryBuffer::new(&mut space));
    let buffers = &mut [IoSliceMut::new(&mut message)];
    let len = net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes;
    let Some(RecvAncillaryMessage::ScmRights(descriptors)) = control.drain().next() else {
        return Ok(None);
    };
    let files = descriptors.map(reopen).collect::<io::Result<Vec<_>>>()?;
    let handover = meta::decode::<Handover>(&message[..len]).ok();
    let handover = handover.filter(|it| token.is_none_or(|token| it.proves(token)));
    Ok(handover.zip(files.try_into().ok()).map(|(it, files)| BlackBox::Handed(it, files)))
}

/// Opens a file anew, since the descriptor that came shares the program's lock.
fn reopen(descriptor: OwnedFd) -> io::Result<File> {
    // Only files in memory have seals. Reading any other could block.
    rustix::fs::fcntl_get_seals(&descriptor)?;
    File::open(format!("/proc/self/fd/{}", descriptor.as_raw_fd()))
}

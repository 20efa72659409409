//! A small executor, and futures that wait for it as they would for a socket.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

thread_local! {
    /// The wakers of the futures that wait for a reply.
    static WAITING: RefCell<Vec<Waker>> = const { RefCell::new(Vec::new()) };
    /// The numbers of the tasks that were woken.
    static READY: RefCell<VecDeque<usize>> = const { RefCell::new(VecDeque::new()) };
}

/// A future that is ready at its last poll, and leaves its waker behind at the others.
pub struct Replies(u64);

impl Replies {
    /// One that takes so many polls.
    pub fn new(polls: u64) -> Replies {
        Replies(polls)
    }
}

impl Future for Replies {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        self.0 -= 1;
        if self.0 == 0 {
            return Poll::Ready(());
        }
        WAITING.with_borrow_mut(|waiting| waiting.push(context.waker().clone()));
        Poll::Pending
    }
}

struct TaskNumber(usize);

impl Wake for TaskNumber {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        READY.with_borrow_mut(|ready| ready.push_back(self.0));
    }
}

/// Runs tasks on the calling thread.
pub struct Executor<F>(Vec<(Pin<Box<F>>, Waker)>);

impl<F> Default for Executor<F> {
    fn default() -> Executor<F> {
        Executor(Vec::new())
    }
}

impl<F: Future> Executor<F> {
    /// Adds a task, which is ready.
    pub fn spawn(&mut self, future: F) {
        let waker = Waker::from(Arc::new(TaskNumber(self.0.len())));
        waker.wake_by_ref();
        self.0.push((Box::pin(future), waker));
    }

    /// Polls the tasks that are ready and then wakes those that wait, until all have ended.
    pub fn run(mut self) {
        while READY.with_borrow(|ready| !ready.is_empty()) {
            while let Some(number) = READY.with_borrow_mut(VecDeque::pop_front) {
                let (future, waker) = &mut self.0[number];
                let _ = future.as_mut().poll(&mut Context::from_waker(waker));
            }
            WAITING.with_borrow_mut(|waiting| waiting.drain(..).for_each(Waker::wake));
        }
    }
}

/// Makes so many polls, of tasks that `wrap` may record. A hundred tasks are alive at a time, and each is
/// polled ten times.
pub fn polls<F: Future>(count: u64, wrap: impl Fn(Replies) -> F) {
    for _ in 0..count / 1000 {
        let mut executor = Executor::default();
        (0..100).for_each(|_| executor.spawn(wrap(Replies::new(10))));
        executor.run();
    }
}

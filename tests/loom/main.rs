//! Interleavings of the library's lock-free protocols. The files below are the library's own,
//! with loom's atomics in place of the standard ones.

#[path = "../../src/handle/count.rs"]
mod count;
#[path = "../../src/pool/cache/gate.rs"]
mod gate;
#[path = "../../src/sys/wakeup.rs"]
mod wakeup;

mod sys {
    pub mod atomic {
        // `membarrier` turns the owner's compiler fence into a full one.
        pub use loom::sync::atomic::{fence as compiler_fence, *};
    }
}

use count::Count;
use gate::Gate;
use loom::cell::Cell;
use loom::sync::{Arc, Condvar, Mutex};
use loom::thread;
use sys::atomic::Ordering::{Relaxed, SeqCst};
use sys::atomic::{AtomicU32, fence};
use wakeup::{Action, RUNNING, Wakeup};

/// loom fails the test if two threads use the cell with nothing to order them.
fn add_one(cell: &Cell<u32>) {
    cell.set(cell.get() + 1);
}

/// `LOOM_MAX_PREEMPTIONS` allows more.
fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    let mut explorer = loom::model::Builder::new();
    explorer.preemption_bound.get_or_insert(3);
    explorer.check(scenario);
}

fn borrow_a_cache(barrier_in_all_threads: fn()) {
    explore(move || {
        let cache = Arc::new((Gate::default(), Cell::new(0)));
        cache.0.open();
        let owner = thread::spawn({
            let cache = cache.clone();
            move || {
                let (gate, uses) = &*cache;
                let enter = |_: &u32| {
                    gate.enter()
                        .then(|| (add_one(uses), gate.leave()))
                        .is_some()
                };
                (0..2).filter(enter).count() as u32
            }
        });
        let (gate, uses) = &*cache;
        gate.close();
        barrier_in_all_threads();
        while !gate.is_vacant() {
            thread::yield_now();
        }
        add_one(uses);
        gate.open();
        assert_eq!(owner.join().unwrap() + 1, uses.get());
    });
}

#[test]
fn a_cache_has_one_user_at_a_time() {
    borrow_a_cache(|| fence(SeqCst));
}

#[test]
#[should_panic(expected = "Causality violation")]
fn without_the_fence_it_could_have_two() {
    borrow_a_cache(|| {});
}

struct Buffer {
    count: Count,
    data: Cell<u32>,
    frees: AtomicU32,
    is_listed: Mutex<bool>,
}

impl Buffer {
    fn new(is_listed: bool) -> Arc<Self> {
        Arc::new(Self {
            count: Count::one(),
            data: Cell::new(7),
            frees: AtomicU32::new(0),
            is_listed: Mutex::new(is_listed),
        })
    }

    fn read_and_release(&self, was_listed: bool) {
        assert_eq!(self.data.get(), 7);
        if self.count.release(|| !was_listed) {
            if was_listed {
                *self.is_listed.lock().unwrap() = false;
            }
            self.data.set(0);
            self.frees.fetch_add(1, Relaxed);
        }
    }
}

#[test]
fn a_buffer_is_freed_once_after_all_its_uses() {
    explore(|| {
        let buffer = Buffer::new(false);
        let owners = [true, false].map(|retains_again| {
            let buffer = buffer.clone();
            buffer.count.retain();
            thread::spawn(move || {
                if retains_again {
                    buffer.count.retain();
                    buffer.read_and_release(false);
                }
                buffer.read_and_release(false);
            })
        });
        buffer.read_and_release(false);
        owners.into_iter().for_each(|owner| owner.join().unwrap());
        assert_eq!(buffer.frees.load(Relaxed), 1);
    });
}

#[test]
fn a_lookup_never_revives_a_spent_handle() {
    explore(|| {
        let buffer = Buffer::new(true);
        let seekers = [(); 2].map(|()| {
            let buffer = buffer.clone();
            thread::spawn(move || {
                let is_listed = buffer.is_listed.lock().unwrap();
                let is_found = *is_listed && buffer.count.retain_unless_spent();
                drop(is_listed);
                if is_found {
                    buffer.read_and_release(true);
                }
            })
        });
        buffer.read_and_release(true);
        seekers
            .into_iter()
            .for_each(|seeker| seeker.join().unwrap());
        assert_eq!(buffer.frees.load(Relaxed), 1);
    });
}

/// What src/sys/worker.rs does around the word, with a condition variable for the futex.
struct Worker {
    wakeup: Wakeup,
    futex: (Mutex<()>, Condvar),
    /// Whether a wait lasts until the thread is woken, or times out at once.
    sleeps: bool,
    posted: AtomicU32,
    /// Only rounds use it, so two at once fail the test.
    done: Cell<u32>,
}

const REQUESTS: u32 = 2;

impl Worker {
    fn post(worker: &Arc<Self>) -> Option<thread::JoinHandle<()>> {
        worker.posted.fetch_add(1, Relaxed);
        match worker.wakeup.request() {
            Action::Start => {
                let worker = worker.clone();
                return Some(thread::spawn(move || worker.run()));
            }
            Action::Wake => {
                let _queue = worker.futex.0.lock().unwrap();
                worker.futex.1.notify_one();
            }
            Action::Nothing => {}
        }
        None
    }

    fn run(&self) {
        loop {
            self.wakeup.begin_round();
            self.done.set(self.posted.load(Relaxed));
            if self.sleeps && self.done.get() < REQUESTS {
                let queue = self.futex.0.lock().unwrap();
                if self.wakeup.0.load(Relaxed) == RUNNING {
                    drop(self.futex.1.wait(queue));
                }
            } else if self.wakeup.try_stop() {
                return;
            }
        }
    }
}

fn post_from_two_threads(sleeps: bool) {
    explore(move || {
        let worker = Arc::new(Worker {
            wakeup: Wakeup(AtomicU32::new(0)),
            futex: Default::default(),
            sleeps,
            posted: AtomicU32::new(0),
            done: Cell::new(0),
        });
        // As after a start that failed.
        worker.wakeup.request();
        worker.wakeup.note_no_thread();

        let other = thread::spawn({
            let worker = worker.clone();
            move || Worker::post(&worker)
        });
        let started = [Worker::post(&worker), other.join().unwrap()];
        for thread in started.into_iter().flatten() {
            thread.join().unwrap();
        }
        assert_eq!(worker.done.get(), REQUESTS);
        assert!(!worker.wakeup.has_thread());
    });
}

#[test]
fn a_sleeping_worker_misses_no_request() {
    post_from_two_threads(true);
}

#[test]
fn a_leaving_worker_misses_no_request() {
    post_from_two_threads(false);
}

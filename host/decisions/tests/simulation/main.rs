//! The real scheduler and stored state on a virtual clock, under random edits, delays, faults, reloads and crashes.
//!
//! `WOPF_SEEDS=0..1000000` chooses the seeds, and `WOPF_SEEDS=17` replays one and prints its steps.
#![allow(clippy::panic, clippy::unwrap_used)]

mod handlers;
mod history;
mod host;
mod objects;

use std::{panic::catch_unwind, thread};

use fastrand::Rng;
use wopf_decisions::Now;

use self::{handlers::Handlers, history::History, host::Host, objects::Objects};

/// Far more than coming to rest takes.
const SETTLING_STEPS: usize = 3000;

pub struct World {
    rng: Rng,
    now: Now,
    handlers: Handlers,
    objects: Objects,
    history: History,
    /// Requests and handlers may fail.
    faults: bool,
    verbose: bool,
}

impl World {
    fn one_in(&mut self, chances: u8) -> bool {
        self.faults && self.rng.u8(..chances) == 0
    }

    fn trace(&self, step: impl FnOnce() -> String) {
        if self.verbose {
            println!("{:>8} {}", self.now.monotonic, step());
        }
    }

    fn pass(&mut self, millis: u64) {
        self.now = Now { monotonic: self.now.monotonic + millis, wall: self.now.wall + millis as i64 };
    }

    fn settle(&mut self, host: &mut Host) {
        self.faults = false;
        assert!((0..SETTLING_STEPS).any(|_| !host.step(self) && !host.skip_to_timer(self)), "it does not come to rest");
    }
}

fn simulate(seed: u64, verbose: bool) {
    let mut rng = Rng::with_seed(seed);
    let (handlers, now) = (Handlers::choose(&mut rng), Now { monotonic: 1, wall: 1_800_000_000_000 });
    let mut world =
        World { rng, now, handlers, objects: Objects::default(), history: History::default(), faults: true, verbose };
    world.trace(|| world.handlers.to_string());
    let mut host = Host::start(&mut world, Default::default());
    // Some seeds are calm, so that long chains of handlers finish between edits.
    let pace = world.rng.u8(2..12);
    for _ in 0..world.rng.usize(20..150) {
        match world.rng.u8(..100) {
            0 => {
                world.trace(|| "crash".to_owned());
                world.history.crashed();
                host = Host::start(&mut world, Default::default());
            }
            1 => host.reload(&mut world),
            2 | 3 => host.relist(&world),
            4..10 => {
                let millis = [1, 100, 2000, 70_000][world.rng.usize(..4)];
                world.pass(millis);
            }
            _ if world.rng.u8(..pace) == 0 => {
                let edit = world.objects.edit_at_random(&mut world.rng);
                world.trace(|| edit);
            }
            _ => _ = host.step(&mut world),
        }
    }
    world.objects.drop_other_finalizers();
    world.settle(&mut host);
    world.history.check_at_rest(&world.handlers, &world.objects, host.counts());

    world.objects.delete_all();
    world.settle(&mut host);
    assert!(world.objects.all().next().is_none(), "an object cannot go");
    host.check_empty();
}

/// A failed update hid later content from the other; a create whose `when` had failed ended the creation for the other.
#[test]
fn rare_seeds_that_have_found_a_fault() {
    [30629, 32957, 42818, 53902, 857714].into_iter().for_each(|seed| simulate(seed, false));
}

#[test]
fn nothing_is_lost_and_nothing_is_left() {
    let chosen = std::env::var("WOPF_SEEDS").unwrap_or("0..1500".to_owned());
    let Some((first, end)) = chosen.split_once("..") else { return simulate(chosen.parse().unwrap(), true) };
    let (seeds, threads) =
        (first.parse::<u64>().unwrap()..end.parse().unwrap(), thread::available_parallelism().unwrap().get());
    let failed: Vec<_> = thread::scope(|scope| {
        let share = |offset| {
            seeds
                .clone()
                .skip(offset)
                .step_by(threads)
                .filter(|seed| catch_unwind(|| simulate(*seed, false)).is_err())
                .inspect(|seed| eprintln!("seed {seed} failed"))
                .take(5)
        };
        let workers: Vec<_> =
            (0..threads).map(share).map(|failures| scope.spawn(|| failures.collect::<Vec<_>>())).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "these seeds failed; replay one with WOPF_SEEDS: {failed:?}");
}

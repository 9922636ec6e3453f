//! The real scheduler and stored state on a virtual clock, under random edits, delays, faults, reloads and crashes.
//!
//! `WOPF_SEEDS=0..1000000` chooses the seeds, and `WOPF_SEEDS=17` replays one and prints its steps. With `WOPF_DIGESTS=1`
//! it prints a digest of each seed's jobs. A change that only moves code must leave those digests as they are.
#![allow(clippy::panic, clippy::unwrap_used)]

mod fairness;
mod handlers;
mod history;
mod host;
mod leases;
mod objects;
mod reads;
mod replicas;
mod watch;
mod world;

use std::{env, panic::catch_unwind, thread};

use self::{host::Host, world::World};

/// Far more than coming to rest takes.
const SETTLING_STEPS: usize = 5000;

fn settle(world: &mut World, host: &mut Host) {
    world.faults = false;
    assert!((0..SETTLING_STEPS).any(|_| !host.step(world) && !host.skip_to_timer(world)), "it does not come to rest");
}

fn simulate(seed: u64, verbose: bool) {
    let mut world = World::new(seed, verbose);
    world.trace(|| world.handlers.to_string());
    let mut host = Host::start(&mut world, Default::default());
    // Some seeds are calm, so that long chains of handlers finish between edits.
    let pace = world.rng.u8(2..16);
    for _ in 0..world.rng.usize(20..220) {
        match world.rng.u8(..100) {
            0 => {
                world.trace(|| "crash".to_owned());
                world.history.crashed();
                host = Host::start(&mut world, Default::default());
            }
            1 => host.reload(&mut world),
            2 | 3 => host.relist(&mut world),
            4..10 => {
                let millis = [1, 100, 2000, 70_000][world.rng.usize(..4)];
                world.pass(millis);
            }
            _ if world.rng.u8(..pace) == 0 => {
                let edit = world.objects.edit_at_random(&world.handlers.kinds(), &mut world.rng);
                world.trace(|| edit);
            }
            _ => _ = host.step(&mut world),
        }
    }
    world.objects.drop_other_finalizers();
    settle(&mut world, &mut host);
    world.history.check_at_rest(&world.handlers, &world.objects, host.counts());

    world.objects.delete_all();
    settle(&mut world, &mut host);
    assert!(world.objects.all().next().is_none(), "an object cannot go");
    host.check_empty();
    if env::var_os("WOPF_DIGESTS").is_some() {
        println!("seed {seed}: {}", world.jobs);
    }
}

#[test]
fn nothing_is_lost_nothing_starves_and_nothing_is_left() {
    for_each_seed("0..1500", simulate);
}

#[test]
fn with_several_replicas_no_object_has_two_holders_and_nothing_is_lost() {
    for_each_seed("0..400", replicas::simulate);
}

fn for_each_seed(default: &str, simulate: fn(u64, bool)) {
    let chosen = env::var("WOPF_SEEDS").unwrap_or(default.to_owned());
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

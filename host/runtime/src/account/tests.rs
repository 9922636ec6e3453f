use std::{
    pin::{Pin, pin},
    task::{Context, Poll, Waker},
};

use super::*;

const MIB: usize = 1024 * 1024;

fn accounts<const N: usize>(settings: Settings) -> [Arc<Account>; N] {
    let bank = Bank::new(&settings);
    [(); N].map(|()| bank.open_account(&settings))
}

fn poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Option<T> {
    match pin!(tokio::task::coop::unconstrained(future)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => Some(result),
        Poll::Pending => None,
    }
}

fn try_start(account: &Arc<Account>, lane: Lane) -> Option<Permit> {
    poll(pin!(account.clone().admit(lane, 0)))
}

fn start_all(account: &Arc<Account>, lane: Lane) -> Vec<Permit> {
    std::iter::from_fn(|| try_start(account, lane)).collect()
}

/// `None` if it has to wait.
fn try_grow(call: &Permit, bytes: usize) -> Option<Result<(), String>> {
    poll(pin!(call.tab.add(Part::Instance, bytes))).map(|grown| grown.map_err(|error| error.message))
}

#[tokio::test]
async fn plugins_that_hang_leave_another_its_workers() {
    let held = accounts::<4>(Settings::default()).map(|account| start_all(&account, Lane::Handlers));
    assert_eq!(held.each_ref().map(Vec::len), [32, 32, 12, 4]);
}

#[tokio::test]
async fn daemons_cannot_take_the_memory_that_short_handlers_need() {
    let [account] = accounts(Settings { plugin_memory: 16 * MIB, ..Settings::default() });
    let daemon = try_start(&account, Lane::Daemons).unwrap();
    assert_eq!(try_grow(&daemon, 11 * MIB), Some(Ok(())));
    assert!(try_grow(&daemon, 2 * MIB).unwrap().unwrap_err().contains("12 MiB for all daemons of the plugin"));
    assert!(try_start(&account, Lane::Daemons).is_none());
    assert_eq!(try_grow(&try_start(&account, Lane::Handlers).unwrap(), 4 * MIB), Some(Ok(())));
    drop(daemon);
    assert_eq!(account.memory.bytes(), 0);
}

#[tokio::test]
async fn a_plugin_that_takes_all_it_can_leaves_another_its_memory() {
    let [greedy, modest] = accounts(Settings { host_memory: 64 * MIB, ..Settings::default() });
    let calls = start_all(&greedy, Lane::Handlers);
    for call in &calls {
        while try_grow(call, MIB) == Some(Ok(())) {}
    }
    assert!(greedy.memory.bytes() > 47 * MIB);
    assert_eq!(try_grow(&try_start(&modest, Lane::Handlers).unwrap(), 15 * MIB), Some(Ok(())));
}

#[tokio::test]
async fn a_call_waits_for_the_memory_of_one_that_runs() {
    let [account] = accounts(Settings { plugin_memory: 32 * MIB, ..Settings::default() });
    let [first, second] = [(); 2].map(|()| try_start(&account, Lane::Handlers).unwrap());
    assert_eq!(try_grow(&first, 20 * MIB), Some(Ok(())));
    let mut growth = pin!(second.tab.add(Part::Instance, 20 * MIB));
    assert!(poll(growth.as_mut()).is_none());
    assert_eq!(account.statement()[0].waiting, 1);
    drop(first);
    assert_eq!(poll(growth), Some(Ok(())));
}

#[tokio::test]
async fn of_calls_that_are_all_stuck_one_gives_way() {
    let [account] = accounts(Settings { plugin_memory: 32 * MIB, ..Settings::default() });
    let [lead, second, third] = [(); 3].map(|()| try_start(&account, Lane::Handlers).unwrap());
    for call in [&lead, &second, &third] {
        assert_eq!(try_grow(call, 7 * MIB), Some(Ok(())));
    }
    let [mut of_lead, mut of_second] = [&lead, &second].map(|call| Box::pin(call.tab.add(Part::Instance, 15 * MIB)));
    assert!(poll(of_lead.as_mut()).is_none() && poll(of_second.as_mut()).is_none());
    assert!(try_grow(&third, 15 * MIB).unwrap().unwrap_err().contains("32 MiB for all instances of the plugin"));
    drop(third);
    assert!(poll(of_second.as_mut()).is_none());
    assert_eq!(poll(of_lead.as_mut()), Some(Ok(())));
}

#[tokio::test]
async fn an_estimate_that_can_never_fit_still_lets_one_call_start() {
    let [account] = accounts(Settings { plugin_memory: 16 * MIB, ..Settings::default() });
    let start = || poll(pin!(account.clone().admit(Lane::Handlers, 100 * MIB)));
    let first = start();
    assert!(first.is_some() && start().is_none());
}

#[tokio::test]
async fn handlers_go_on_when_neighbours_join_and_the_daemons_hold_more_than_the_share() {
    let settings = Settings { host_memory: 96 * MIB, ..Settings::default() };
    let bank = Bank::new(&settings);
    let first = bank.open_account(&settings);
    let daemon = try_start(&first, Lane::Daemons).unwrap();
    assert_eq!(try_grow(&daemon, 70 * MIB), Some(Ok(())));
    let _later = [(); 2].map(|()| bank.open_account(&settings));
    assert_eq!(first.statement()[0].available, 0);
    assert_eq!(try_grow(&try_start(&first, Lane::Handlers).unwrap(), 3 * MIB), Some(Ok(())));
}

#[tokio::test]
async fn a_call_that_needs_little_more_takes_the_place_of_a_lead_that_is_stuck() {
    let [account] = accounts(Settings { plugin_memory: 32 * MIB, ..Settings::default() });
    let [nearly_done, lead] = [(); 2].map(|()| try_start(&account, Lane::Handlers).unwrap());
    assert_eq!(try_grow(&nearly_done, 23 * MIB), Some(Ok(())));
    let mut of_lead = pin!(lead.tab.add(Part::Instance, 20 * MIB));
    assert!(poll(of_lead.as_mut()).is_none());
    assert_eq!(try_grow(&nearly_done, 2 * MIB), Some(Ok(())));
    drop(nearly_done);
    assert_eq!(poll(of_lead), Some(Ok(())));
}

//! WASI's clocks and random numbers, as [`HostCall`]s. They take the place of wasmtime's own, which ask the system.

use std::time::Duration;

use wasmtime::{
    Result,
    component::{HasSelf, Linker, Resource},
    ensure,
};
use wasmtime_wasi::{
    clocks::WasiClocksView,
    p2::{
        DynPollable,
        bindings::{
            clocks::{
                monotonic_clock,
                wall_clock::{self, Datetime},
            },
            random::{insecure, insecure_seed, random},
        },
    },
};

use crate::{HostCall, guest::Guest, limits::MAX_RANDOM};

/// The linker must have WASI already.
pub fn replace_clocks_and_random(linker: &mut Linker<Guest>) -> Result<()> {
    linker.allow_shadowing(true);
    wall_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    monotonic_clock::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    random::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    insecure::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    insecure_seed::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?;
    linker.allow_shadowing(false);
    Ok(())
}

impl wall_clock::Host for Guest {
    fn now(&mut self) -> Result<Datetime> {
        let now: Duration = self.door.ask_now(HostCall::WallClock)?;
        Ok(Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() })
    }

    fn resolution(&mut self) -> Result<Datetime> {
        Ok(Datetime { seconds: 0, nanoseconds: 1 })
    }
}

/// Its times are in nanoseconds.
impl monotonic_clock::Host for Guest {
    fn now(&mut self) -> Result<u64> {
        let now: Duration = self.door.ask_now(HostCall::MonotonicClock)?;
        Ok(now.as_nanos().try_into()?)
    }

    fn resolution(&mut self) -> Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, when: u64) -> Result<Resource<DynPollable>> {
        let now = self.now()?;
        self.subscribe_duration(when.saturating_sub(now))
    }

    fn subscribe_duration(&mut self, nanoseconds: u64) -> Result<Resource<DynPollable>> {
        let duration: Duration = self.door.ask_now(HostCall::Timer(Duration::from_nanos(nanoseconds)))?;
        self.clocks().subscribe_duration(duration.as_nanos().try_into()?)
    }
}

impl random::Host for Guest {
    fn get_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        ensure!(length <= MAX_RANDOM, "it asked for {length} random bytes, past the limit of {MAX_RANDOM}");
        Ok(self.door.ask_now(HostCall::Random(length.try_into()?))?)
    }

    fn get_random_u64(&mut self) -> Result<u64> {
        Ok(u64::from_le_bytes(self.get_random_bytes(8)?.as_slice().try_into()?))
    }
}

impl insecure::Host for Guest {
    fn get_insecure_random_bytes(&mut self, length: u64) -> Result<Vec<u8>> {
        random::Host::get_random_bytes(self, length)
    }

    fn get_insecure_random_u64(&mut self) -> Result<u64> {
        random::Host::get_random_u64(self)
    }
}

impl insecure_seed::Host for Guest {
    fn insecure_seed(&mut self) -> Result<(u64, u64)> {
        let seed = u128::from_le_bytes(random::Host::get_random_bytes(self, 16)?.as_slice().try_into()?);
        Ok((seed as u64, (seed >> 64) as u64))
    }
}

use wopf_object::Now;
use wopf_sandbox::system;

pub fn now() -> Now {
    Now { monotonic: system::monotonic_clock().as_millis() as u64, wall: system::wall_clock().as_millis() as i64 }
}

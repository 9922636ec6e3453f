use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex. A panic ends the host's process, so a poisoned lock is never seen.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

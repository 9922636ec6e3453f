//! The world of the test whose context was made last on this thread.

use std::{cell::RefCell, rc::Rc};

use super::world::World;

thread_local!(static CURRENT: RefCell<Option<Rc<RefCell<World>>>> = const { RefCell::new(None) });

pub fn enter(world: Rc<RefCell<World>>) {
    CURRENT.set(Some(world));
}

pub fn with<T>(call: impl FnOnce(&mut World) -> T) -> T {
    CURRENT
        .with_borrow(|world| call(&mut world.as_ref().expect("a Context comes from the host or a Test").borrow_mut()))
}

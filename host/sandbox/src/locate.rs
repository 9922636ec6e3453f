//! Finds out where an instance's memory and stack are.
//!
//! wasmtime does not give out a component's memory. It shows it only to the code that writes an argument there, which
//! runs on the instance's stack. So the name of the handler is passed as a type that notes both addresses on its way in.
//! The traits are those that wasmtime's own derive macros implement, and may change with a major version.
#![allow(unsafe_code)]

use std::{mem::MaybeUninit, sync::OnceLock};

use wasmtime::{
    Result,
    component::{
        __internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LowerContext},
        ComponentType, Lower,
    },
};

use crate::pages::Addresses;

/// To the guest, this is the string.
pub struct Locating<'a>(pub &'a str, pub &'a OnceLock<Addresses>);

impl Locating<'_> {
    fn note<T>(&self, context: &mut LowerContext<'_, T>) {
        let on_stack = 0_u8;
        let memory = context.as_slice_mut().as_ptr().addr();
        _ = self.1.set(Addresses { memory, stack_top: (&raw const on_stack).addr() });
    }
}

// SAFETY: every item is that of `str`.
unsafe impl ComponentType for Locating<'_> {
    type Lower = <str as ComponentType>::Lower;

    const ABI: CanonicalAbiInfo = <str as ComponentType>::ABI;

    fn typecheck(r#type: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        <str as ComponentType>::typecheck(r#type, types)
    }
}

// SAFETY: both methods write exactly what those of `str` do.
unsafe impl Lower for Locating<'_> {
    fn linear_lower_to_flat<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        r#type: InterfaceType,
        to: &mut MaybeUninit<Self::Lower>,
    ) -> Result<()> {
        self.note(context);
        self.0.linear_lower_to_flat(context, r#type, to)
    }

    fn linear_lower_to_memory<T>(
        &self,
        context: &mut LowerContext<'_, T>,
        r#type: InterfaceType,
        offset: usize,
    ) -> Result<()> {
        self.note(context);
        self.0.linear_lower_to_memory(context, r#type, offset)
    }
}

//! The instance: the code keeps out of the loader's part, and relies on nothing in the bytes that the host may write.
//!
//! What the loader only reads may hold anything, since it bounds each address that it computes. But that must be the code's
//! own. The prefix and the room for suspended frames hold words of the host's, which the loader would give away.

use planish_check::Certificate;
use planish_check::certificate::{Field, NONE, kind};
use planish_image::names::{EXCEPTION, EXCEPTION_BYTES};
use planish_image::{GLOBAL_BYTES, GLOBAL_VALUE_BYTES, INSTANCE_ALIGNMENT, Image, prefix};

use crate::{Breach, ensure};

pub fn check(image: &Image, certificate: &Certificate) -> Result<(), Breach> {
    let (header, policy, prefix_bytes) = (&image.header, &certificate.policy, image.prefix_bytes());
    let bytes = certificate.areas.get(0).map_err(Breach::Object)?.most;
    // The checker would take any other area, and any function reference, on trust.
    let is_closed = certificate.areas.count() == 1 && (policy.records, policy.guarded) == (NONE, NONE);
    let is_allowed = |field: Field| {
        let is_fuel = prefix::FUEL <= field.offset && field.offset + field.bytes <= prefix::IMPORTS;
        // The checker takes two loads of the count of fuel to agree, and an interrupt may set the word that stops a call.
        let is_slice = (field.kind, field.offset, field.bytes) == (kind::FUEL, prefix::FUEL_SLICE, 4);
        field.target == NONE
            && field.kind != kind::REFERENCE
            && (prefix_bytes <= field.offset || (is_fuel && field.kind == kind::PLAIN) || is_slice)
    };
    let is_own = |at: u32| at == 0 || (prefix_bytes <= at && u64::from(at) + 4 <= bytes);
    let is_valid = is_closed
        && is_own(header.memory_size_at)
        && is_own(header.exit_status_at)
        && certificate.fields.iter().all(is_allowed)
        && bytes + u64::from(policy.suspended_bytes) <= header.ram.into()
        && prefix_bytes <= policy.context
        && policy.context <= header.memory_at
        && u64::from(header.memory_at) + u64::from(header.memory_capacity) <= bytes;
    ensure(is_valid, Breach::Instance)?;

    for (position, global) in (0..).zip(image.exports()).filter(|(_, export)| export.is_global()) {
        let written = if global.name() == EXCEPTION.as_bytes() { EXCEPTION_BYTES } else { GLOBAL_VALUE_BYTES };
        let is_plain = |(_, field): (u32, Field)| {
            field.kind == kind::PLAIN && global.value + written <= field.offset + field.bytes
        };
        let is_valid = global.value.is_multiple_of(INSTANCE_ALIGNMENT)
            && policy.context.checked_sub(global.value).is_some_and(|room| room >= GLOBAL_BYTES.max(written))
            && certificate.field_at(0, global.value).is_some_and(is_plain);
        ensure(is_valid, Breach::Export(position))?;
    }
    Ok(())
}

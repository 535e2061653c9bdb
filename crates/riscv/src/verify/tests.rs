use planish_mach::RegSet;
use planish_mach::verify::FrameContract;

use super::{VerifyError, finished};
use crate::frame::{restore, save};
use crate::inst::Inst;
use crate::op::Op;
use crate::regs::{RA, SAVED, SP, x};

/// Checks a function that saves s0 in so many bytes, and then writes a register.
fn check(bytes: u32, written: u8, restores: bool) -> Result<(), VerifyError> {
    let (saved, exit) = (RegSet::of(x(8)), cranelift_entity::EntityRef::new(0));
    let mut insts = Vec::from_iter(save(saved, bytes).chain([Op::li(x(written), 1).into()]));
    insts.extend(restore(saved, bytes).filter(|inst| restores || matches!(inst, Inst::MoveStack(_))));
    insts.push(Inst::Ret(RA));
    finished(&insts, FrameContract { preserved: SAVED | RegSet::of(RA), stack_bytes: 16, unwinds_by: [exit; 2] })
}

#[test]
fn a_function_writes_only_what_it_saves_or_may_clobber() {
    assert_eq!([8, 10].map(|written| check(16, written, true)), [Ok(()), Ok(())]);
    for written in [1, 3, 4, 9] {
        assert!(matches!(check(16, written, true), Err(VerifyError::Unsaved(_))), "x{written}");
    }
}

#[test]
fn a_frame_is_aligned_and_bounded_and_undone() {
    for result in [check(8, 8, true), check(32, 8, true), check(16, 8, false), check(16, SP.index() as u8, true)] {
        assert!(matches!(result, Err(VerifyError::Shape(_))), "{result:?}");
    }
}

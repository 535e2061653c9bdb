//! Every Advanced SIMD form, over the registers, the lanes and the immediates.

use std::collections::BTreeSet;

use planish_aarch64::emit::{EncodeError, encode};
use planish_aarch64::immediate;
use planish_aarch64::inst::{Inst, Size};
use planish_aarch64::neon::{Elem, Form, LaneAccess, LaneTransfer, Neon, NeonOp};
use planish_aarch64::regs::{SP, ZR, v, x};
use planish_ir::Lanes;

use crate::encoder::{agree, floats, ints};

/// Every lane that is read or count, with every lane that is written.
fn immediates(form: Form, elem: Elem) -> Vec<(u8, u8)> {
    let (read, written) = match form {
        Form::Window | Form::ByLane | Form::LaneToAll | Form::LaneToScalar | Form::LaneToGeneral => {
            (0..elem.count(), 1)
        }
        Form::LaneToLane => (0..elem.count(), elem.count()),
        Form::GeneralToLane => (0..1, elem.count()),
        Form::Left | Form::LeftLong => (0..elem.bits(), 1),
        Form::Right => (1..elem.bits() + 1, 1),
        _ => (0..1, 1),
    };
    read.flat_map(|imm| (0..written).map(move |lane| (imm, lane))).collect()
}

#[test]
fn operations() {
    let mut insts = vec![Inst::Neon(Neon { rd: v(1), ..Neon::copy(v(2)) })];
    for (&op, &elem) in NeonOp::ALL.iter().flat_map(|op| op.elems().iter().map(move |elem| (op, elem))) {
        let (form, immediates) = (op.form(), immediates(op.form(), elem));
        let registers = floats().into_iter().cycle().zip(ints(ZR).into_iter().cycle());
        let operands = registers.zip(immediates.iter().cycle()).take(immediates.len().max(32));
        for (([rd, rn, rm, _], [general, ..]), &(imm, lane)) in operands {
            let rd = if form == Form::LaneToGeneral { general } else { rd };
            let rn = if matches!(form, Form::GeneralToAll | Form::GeneralToLane) { general } else { rn };
            let halves = [false, true].into_iter().filter(|high| !high || form.has_half_operand());
            insts.extend(halves.map(|high| Inst::Neon(Neon { op, elem, high, rd, tied: rd, rn, rm, imm, lane })));
        }
    }
    agree(&insts);
}

#[test]
fn accesses_of_lanes() {
    let mut insts = Vec::new();
    for (([rt, ..], [_, base, ..]), elem) in
        floats().into_iter().cycle().zip(ints(SP)).flat_map(|regs| Elem::ALL.map(|elem| (regs, elem)))
    {
        let accesses = (0..elem.count()).flat_map(|lane| [LaneAccess::Load(lane, rt), LaneAccess::Store(lane)]);
        let transfer = |access| Inst::LaneTransfer(LaneTransfer { access, elem, rt, base });
        insts.extend(accesses.chain([LaneAccess::LoadAll]).map(transfer));
    }
    agree(&insts);
}

/// What `movi`, `mvni` and `fmov` can make, built as the architecture defines it.
fn patterns() -> BTreeSet<u64> {
    let mut all = BTreeSet::new();
    for byte in 0..256u64 {
        let halves = [0, 8].map(|shift| Lanes::I16.splat(byte << shift));
        let words = [byte, byte << 8, byte << 16, byte << 24, byte << 8 | 0xff, byte << 16 | 0xffff];
        let integers = halves.into_iter().chain(words.map(|word| Lanes::I32.splat(word)));
        all.extend(integers.chain([Lanes::I8.splat(byte)]).flat_map(|bits| [bits as u64, !bits as u64]));
        all.insert((0..8).map(|bit| (byte >> bit & 1) * (0xff << (8 * bit))).sum());
        let magnitude = (16 + byte % 16) as f64 / 128.0 * f64::from(1 << (byte / 16 % 8));
        let value = if byte < 128 { magnitude } else { -magnitude };
        all.extend([value.to_bits(), Lanes::F32.splat((value as f32).to_bits().into()) as u64]);
    }
    all
}

#[test]
fn constants() {
    let (patterns, mut insts) = (patterns(), Vec::new());
    for (&bits, [rd, ..]) in patterns.iter().zip(floats().into_iter().cycle()) {
        for near in (0..64).flat_map(|bit| [bits ^ 1 << bit, bits ^ 0x1_0000_0001u64.rotate_left(bit)]) {
            assert_eq!(immediate::vector(near).is_some(), patterns.contains(&near), "{near:#x}");
        }
        insts.push(Inst::VectorImm { rd, bits, both: true });
        let is_double = immediate::vector(bits).unwrap().0 == immediate::Pattern::Float(Size::X);
        insts.extend((!is_double).then_some(Inst::VectorImm { rd, bits, both: false }));
    }
    agree(&insts);
}

#[test]
fn what_does_not_fit_is_refused() {
    let with = |op, elem, imm| Neon { rd: v(0), tied: v(0), rm: v(2), ..Neon::with_imm(op, elem, v(1), imm) };
    for (neon, error) in [
        (with(NeonOp::Mul, Elem::D, 0), EncodeError::Form),
        (Neon { high: true, ..with(NeonOp::Add, Elem::B, 0) }, EncodeError::Form),
        (Neon { tied: v(3), ..with(NeonOp::Mla, Elem::S, 0) }, EncodeError::Form),
        (with(NeonOp::Shl, Elem::H, 16), EncodeError::Immediate),
        (with(NeonOp::Ushr, Elem::H, 0), EncodeError::Immediate),
        (with(NeonOp::DupLane, Elem::S, 4), EncodeError::Immediate),
        (with(NeonOp::Dup, Elem::S, 0), EncodeError::Register(v(1))),
        (Neon { rm: x(2), ..with(NeonOp::Add, Elem::B, 0) }, EncodeError::Register(x(2))),
    ] {
        assert_eq!(encode(&Inst::Neon(neon)), Err(error), "{neon}");
    }
    assert_eq!(encode(&Inst::VectorImm { rd: v(0), bits: 0x1234, both: true }), Err(EncodeError::Immediate));
}

//! Finds the one instruction that moves bytes as a shuffle asks, by trying what each would do.

use super::widen::extension;
use crate::inst::Simd::{self, *};

/// For each byte of the result, a byte of the first operand, 16 plus one of the second, [`ZERO`] or [`ANY`].
pub type Picks = [u8; 16];
/// A byte that must be zero. It counts as a byte of operand 2, [`ZEROS`].
pub const ZERO: u8 = 32;
/// A byte that does not matter.
pub const ANY: u8 = 0xff;
pub const ZEROS: u8 = ZERO / 16;

pub fn uses(picks: &Picks, operand: u8) -> bool {
    picks.iter().any(|pick| pick / 16 == operand)
}

/// What stands in [`Picks`] for a byte of an operand.
fn byte_of(operand: u8, at: u8) -> u8 {
    (16 * operand + at).min(ZERO)
}

/// Whether `gives` matches `picks` at every byte that matters.
pub fn fits(picks: &Picks, gives: impl Fn(u8) -> u8) -> bool {
    (0..16).zip(picks).all(|(at, &pick)| pick == ANY || pick == gives(at))
}

/// The first byte that matters in a lane of `width` bytes.
fn leader(picks: &Picks, width: u8, lane: u8) -> Option<u8> {
    picks[usize::from(lane * width)..][..width.into()].iter().copied().find(|&pick| pick != ANY)
}

/// The `vpshufd`-style immediate for four lanes from `first` on, each chosen by its [`leader`].
fn selectors(picks: &Picks, width: u8, first: u8) -> u8 {
    (0..4).map(|lane| leader(picks, width, first + lane).map_or(lane, |pick| pick / width % 4) << (2 * lane)).sum()
}

fn selected(imm: u8, lane: u8) -> u8 {
    imm >> (2 * (lane % 4)) & 3
}

/// An instruction of operand 0 alone, with its immediate.
pub fn unary(picks: &Picks) -> Option<(Simd, u8)> {
    let dwords = selectors(picks, 4, 0);
    if fits(picks, |at| 4 * selected(dwords, at / 4) + at % 4) {
        return Some((Pshufd, dwords));
    }
    for (op, half) in [(Pshuflw, 0), (Pshufhw, 1)] {
        let words = selectors(picks, 2, 4 * half);
        if fits(picks, |at| if at / 8 == half { 8 * half + 2 * selected(words, at / 2) + at % 2 } else { at }) {
            return Some((op, words));
        }
    }
    for (op, width) in [(Pbroadcastb, 1), (Pbroadcastw, 2)] {
        if fits(picks, |at| at % width) {
            return Some((op, 0));
        }
    }
    for (from, to) in [(1, 2), (1, 4), (1, 8), (2, 4), (2, 8), (4, 8)] {
        if fits(picks, |at| if at % to < from { at / to * from + at % to } else { ZERO }) {
            return Some((extension(false, from.into(), to.into())?, 0));
        }
    }
    let (first, &pick) = (0u8..).zip(picks).find(|&(_, &pick)| pick < 16)?;
    let by = first.abs_diff(pick);
    let shifts = [(2, PsllwImm, PsrlwImm), (4, PslldImm, PsrldImm), (8, PsllqImm, PsrlqImm), (16, Pslldq, Psrldq)];
    shifts.into_iter().filter(|&(width, ..)| by < width).find_map(|(width, up, down)| {
        let imm = if width == 16 { by } else { 8 * by };
        match first > pick {
            true => fits(picks, |at| if at % width >= by { at - by } else { ZERO }).then_some((up, imm)),
            false => fits(picks, |at| if at % width + by < width { at + by } else { ZERO }).then_some((down, imm)),
        }
    })
}

/// The instruction and the immediate that take each lane from operand `a` or `b`, where it lies.
pub fn blend(picks: &Picks, a: u8, b: u8) -> Option<(Simd, u8)> {
    [(Pblendd, 4), (Pblendw, 2)].into_iter().find_map(|(op, width)| {
        let of_b = (0..16 / width).filter(|&lane| leader(picks, width, lane).is_some_and(|pick| pick / 16 == b));
        let imm = of_b.map(|lane| 1u8 << lane).sum();
        fits(picks, |at| byte_of(if imm >> (at / width) & 1 == 0 { a } else { b }, at)).then_some((op, imm))
    })
}

/// An instruction of the operands `a` and `b`, in this order, with its immediate.
pub fn binary(picks: &Picks, a: u8, b: u8) -> Option<(Simd, u8)> {
    if let Some(found) = blend(picks, a, b) {
        return Some(found);
    }
    let unpacks =
        [(1, Punpcklbw, Punpckhbw), (2, Punpcklwd, Punpckhwd), (4, Punpckldq, Punpckhdq), (8, Punpcklqdq, Punpckhqdq)];
    for (width, low, high) in unpacks {
        for (op, first) in [(low, 0), (high, 8)] {
            let operand = |at: u8| if (at / width).is_multiple_of(2) { a } else { b };
            if fits(picks, |at| byte_of(operand(at), first + at / (2 * width) * width + at % width)) {
                return Some((op, 0));
            }
        }
    }
    let (first, &pick) = (0u8..).zip(picks).find(|&(_, &pick)| pick < ZERO)?;
    let by = pick.wrapping_sub(first) % 16;
    if fits(picks, |at| if at + by < 16 { byte_of(b, at + by) } else { byte_of(a, at + by - 16) }) {
        return Some((Palignr, by));
    }
    let dwords = selectors(picks, 4, 0);
    if fits(picks, |at| byte_of(if at < 8 { a } else { b }, 4 * selected(dwords, at / 4) + at % 4)) {
        return Some((Shufps, dwords));
    }
    let zeros: u8 = (0..4).filter(|&lane| leader(picks, 4, lane) == Some(ZERO)).map(|lane| 1 << lane).sum();
    (0..4).find_map(|lane| {
        let from = selected(dwords, lane);
        let gives = |at: u8| match at / 4 {
            own if zeros >> own & 1 != 0 => ZERO,
            own if own == lane => byte_of(b, 4 * from + at % 4),
            _ => byte_of(a, at),
        };
        fits(picks, gives).then_some((Insertps, from << 6 | lane << 4 | zeros))
    })
}

/// An instruction that brings all the bytes that are picked of operands 0 and 1 into one vector, with its
/// immediate, and the picks from that vector.
pub fn gather(picks: &Picks) -> Option<(Simd, u8, Picks)> {
    let picked = picks.iter().filter(|&&pick| pick < ZERO).fold(0u32, |all, pick| all | 1 << pick);
    let lanes = |operand: u8, width: u8| -> u8 {
        let is_picked = |lane: &u8| picked >> (16 * operand + lane * width) & ((1 << width) - 1) != 0;
        (0..16 / width).filter(is_picked).map(|lane| 1 << lane).sum()
    };
    let moved = |to: &dyn Fn(u8) -> u8| picks.map(|pick| if pick < ZERO { to(pick) } else { pick });
    for (op, width) in [(Pblendd, 4), (Pblendw, 2)] {
        if lanes(0, width) & lanes(1, width) == 0 {
            return Some((op, lanes(1, width), moved(&|pick| pick % 16)));
        }
    }
    let dwords = [lanes(0, 4), lanes(1, 4)];
    if dwords.iter().any(|lanes| lanes.count_ones() > 2) {
        return None;
    }
    let [a, b] = dwords.map(|lanes| (lanes.trailing_zeros() | lanes.ilog2() << 2) as u8);
    let place = |pick: u8| {
        let is_second = u32::from(pick % 16 / 4) != dwords[usize::from(pick / 16)].trailing_zeros();
        pick / 16 * 8 + 4 * u8::from(is_second) + pick % 4
    };
    Some((Shufps, a | b << 4, moved(&place)))
}

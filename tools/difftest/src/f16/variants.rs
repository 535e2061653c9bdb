//! Other spellings of the idioms, which must be rewritten too, and near misses, which must keep their meaning.

use fastrand::Rng;

use super::firing::Rewrite;
use super::idioms::{Addressing, Direction, Idiom, SPELLINGS, Spelling};

/// Statements that convert from `$from` to `$to`. Some heed `$flag`.
pub struct Variant {
    pub name: String,
    pub statements: String,
    /// Absent for a near miss, which is free to be rewritten in any way that is right.
    pub rewrite: Option<Rewrite>,
}

/// What the variants of one module have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    OperandOrders,
    ChangedConstants,
    OtherUsers,
    Groups { is_memory64: bool },
}

const FAMILIES: [Family; 5] = [
    Family::OperandOrders,
    Family::ChangedConstants,
    Family::OtherUsers,
    Family::Groups { is_memory64: false },
    Family::Groups { is_memory64: true },
];

/// One for each module.
pub fn kinds() -> Vec<(Family, Direction)> {
    FAMILIES.into_iter().flat_map(|family| [(family, Direction::Narrow), (family, Direction::Widen)]).collect()
}

impl Family {
    pub fn addressing(self) -> Addressing {
        Addressing { is_memory64: self == Family::Groups { is_memory64: true }, adds: false }
    }

    pub fn variants(self, direction: Direction, rng: &mut Rng) -> Vec<Variant> {
        let mut variants = match self {
            Family::OperandOrders => operand_orders(direction, rng),
            Family::ChangedConstants => changed_constants(direction),
            Family::OtherUsers => other_users(direction),
            Family::Groups { is_memory64 } => groups(direction, is_memory64, rng),
        };
        variants.iter_mut().enumerate().for_each(|(at, variant)| variant.name += &format!(" {at}"));
        variants
    }
}

fn hit(name: &str, rewrite: Rewrite, statements: String) -> Variant {
    Variant { name: name.to_owned(), statements, rewrite: Some(rewrite) }
}

fn miss(name: &str, statements: String) -> Variant {
    Variant { name: name.to_owned(), statements, rewrite: None }
}

type Apply = fn(&Idiom) -> String;
type Change = fn(&mut [u32; 4]);

/// The scalar spellings and the vectorized one, each with a name and the way to apply it.
fn shapes(direction: Direction) -> Vec<(String, Idiom, Apply)> {
    let scalar = |spelling| (format!("{spelling:?}"), direction.spelled(spelling), Idiom::scalar as _);
    SPELLINGS
        .map(scalar)
        .into_iter()
        .chain([("vector".to_owned(), direction.vectorized(), Idiom::vector as _)])
        .collect()
}

fn operand_orders(direction: Direction, rng: &mut Rng) -> Vec<Variant> {
    let mut variants = Vec::new();
    for _ in 0..4 {
        for spelling in SPELLINGS {
            let idiom = direction.spelled(spelling);
            for (choice, term) in [("selects", idiom.term.clone()), ("branches", idiom.term.clone().with_branches())] {
                let statements = idiom.with(term.reordered(rng)).scalar();
                variants.push(hit(&format!("{spelling:?} with {choice}"), Rewrite::Scalar, statements));
            }
        }
        let idiom = direction.vectorized();
        variants.push(hit("vector", Rewrite::Packed, idiom.with(idiom.term.clone().reordered(rng)).vector()));
    }
    variants
}

fn changed_constants(direction: Direction) -> Vec<Variant> {
    let changes: [(&str, Change); 2] = [
        ("less its lowest bit", |lanes| *lanes = lanes.map(|bits| bits & (bits - 1))),
        ("one more in the last lane", |lanes| lanes[3] += 1),
    ];
    let mut variants = Vec::new();
    for (shape, idiom, apply) in shapes(direction) {
        for (how, change) in changes {
            let terms = idiom.term.with_each_constant_changed(change).into_iter();
            variants.extend(terms.map(|term| miss(&format!("{shape}, a constant {how}"), apply(&idiom.with(term)))));
        }
    }
    variants
}

fn other_users(direction: Direction) -> Vec<Variant> {
    let seen = "    (call $note (i32.add (i32.add (local.get $seen_i32) (i32.reinterpret_f32 (local.get $seen_f32)))
      (i32.add (i32x4.extract_lane 0 (local.get $seen_v128)) (i32x4.extract_lane 3 (local.get $seen_v128)))))\n";
    let mut variants = Vec::new();
    for (shape, idiom, apply) in shapes(direction) {
        let terms = idiom.term.with_each_value_seen().into_iter();
        variants.extend(terms.map(|term| miss(&format!("{shape}, another user"), apply(&idiom.with(term)) + seen)));
    }
    variants
}

fn groups(direction: Direction, is_memory64: bool, rng: &mut Rng) -> Vec<Variant> {
    let mut variants = Vec::new();
    let digits = (0..256).map(|code| [0, 2, 4, 6].map(|shift| code >> shift & 3));
    for order in digits.filter(|order| (0..4).all(|lane| order.contains(&lane))) {
        let (idiom, addressing) =
            (direction.spelled(SPELLINGS[rng.usize(..3)]), Addressing { is_memory64, adds: rng.bool() });
        variants.push(hit(&format!("lanes {order:?}"), Rewrite::Packed, idiom.lanes(addressing, order)));
    }
    let idiom = direction.spelled(Spelling::Clang);
    let branching = idiom.with(idiom.term.clone().with_branches());
    let f16_address = if direction == Direction::Narrow { "$to" } else { "$from" };
    for (adds, order) in [(false, [0, 1, 2, 3]), (true, [3, 2, 1, 0])] {
        let addressing = Addressing { is_memory64, adds };
        variants.push(hit("lanes with branches", Rewrite::Packed, branching.lanes(addressing, order)));
        let place = addressing.at(f16_address, 3);
        let interrupted = |statement: &str| {
            let [a, b, c, d] = order.map(|lane| idiom.lane(addressing, lane, 2 * lane));
            idiom.around_lanes(&format!("{a}{b}    {statement}\n{c}{d}"))
        };
        let diamond = "(if (local.get $flag) (then (call_indirect (param i32) (i32.const 7) (i32.const 0))))";
        variants.push(hit("lanes across blocks", Rewrite::Packed, interrupted(diamond)));
        let interruptions = [
            ("an aliasing load", format!("(call $note (i32.load16_u {place}))")),
            ("an aliasing store", format!("(i32.store16 {place} (i32.const 0x1234))")),
            ("a call", format!("(call_indirect (param {}) (local.get {f16_address}) (i32.const 1))", addressing.ty())),
            ("a trap", "(call $note (i32.div_u (i32.const 1) (local.get $flag)))".to_owned()),
            ("a return", "(br_if 0 (local.get $flag))".to_owned()),
            ("a global's change", "(call $note (local.get $w))".to_owned()),
            ("another vector", "(local.set $lanes (i32x4.shr_u (local.get $lanes) (i32.const 1)))".to_owned()),
        ];
        variants.extend(interruptions.map(|(name, between)| miss(&format!("{name} between"), interrupted(&between))));
        // Each pair is a lane and the offset of its f16.
        let layouts: [(&str, &[(usize, usize)]); 7] = [
            ("a lane repeated", &[(0, 0), (1, 2), (1, 4), (3, 6)]),
            ("an address repeated", &[(0, 0), (1, 2), (2, 2), (3, 6)]),
            ("a lane missing", &[(0, 0), (1, 2), (3, 6)]),
            ("a gap", &[(0, 0), (1, 2), (2, 4), (3, 8)]),
            ("an overlap", &[(0, 0), (1, 2), (2, 4), (3, 5)]),
            ("lanes crossed", &[(0, 0), (2, 2), (1, 4), (3, 6)]),
            ("a fifth access", &[(0, 0), (1, 2), (0, 2), (2, 4), (3, 6)]),
        ];
        for (name, layout) in layouts {
            let mut lanes = Vec::from_iter(layout.iter().map(|&(lane, offset)| idiom.lane(addressing, lane, offset)));
            if adds {
                lanes.reverse();
            }
            variants.push(miss(name, idiom.around_lanes(&lanes.concat())));
        }
    }
    variants
}

//! Shapes the pointers of accesses to suit addressing modes, now that no check depends on their form.
//!
//! Constants move into the access's offset. The native pointer for a guest address is computed again after
//! a call if the guest address is still needed there, so that only one of the two has to outlive the call.

use cranelift_entity::SecondaryMap;
use planish_ir::{Block, Builder, Cfg, Dominators, Function, LoopId, Loops, Op, Space, Type, Value};
use rustc_hash::FxHashMap;

use crate::alias::split_constant;
use crate::edit::use_counts;

const OFFSETS: std::ops::Range<i32> = -255..4096;

struct Shaper {
    dominators: Dominators,
    uses: SecondaryMap<Value, u32>,
    /// The last stretch without a call in which each guest address is used as itself.
    last_use: SecondaryMap<Value, u32>,
    /// The native pointers of each guest address, with their blocks and stretches.
    pointers: FxHashMap<Value, Vec<(Value, Block, u32)>>,
}

/// The guest address of a pointer that is the context plus one.
fn guest_address(function: &Function, pointer: Value) -> Option<Value> {
    match (function.op(pointer), function.args(pointer)) {
        (Op::Add, &[a, b]) if function.op(a) == Op::Context => Some(b),
        (Op::Add, &[a, b]) if function.op(b) == Op::Context => Some(a),
        _ => None,
    }
}

/// Numbers the stretches of code that have no call in them, and gives that of each instruction.
fn stretches(function: &Function, cfg: &Cfg) -> SecondaryMap<Value, u32> {
    let loops = Loops::new(cfg);
    let mut has_calls: SecondaryMap<LoopId, bool> = SecondaryMap::new();
    for (id, found) in &loops.all {
        let mut insts = found.own_blocks.iter().flat_map(|&block| &function.blocks[block].insts);
        has_calls[id] =
            insts.any(|&inst| function.op(inst).is_call()) || found.children.iter().any(|&child| has_calls[child]);
    }
    let (mut of_inst, mut at_exit) = (SecondaryMap::new(), SecondaryMap::<Block, u32>::new());
    let mut fresh = 1..;
    for &block in &cfg.order {
        let mut before = cfg
            .preds(block)
            .iter()
            .filter(|&&pred| cfg.position(pred) < cfg.position(block))
            .map(|&pred| at_exit[pred]);
        let common = before.next().filter(|&first| before.all(|other| other == first));
        let mut stretch =
            common.filter(|_| !loops.headed_by(block).is_some_and(|id| has_calls[id])).or_else(|| fresh.next());
        for &inst in &function.blocks[block].insts {
            of_inst[inst] = stretch.unwrap_or_default();
            stretch = if function.op(inst).is_call() { fresh.next() } else { stretch };
        }
        at_exit[block] = stretch.unwrap_or_default();
    }
    of_inst
}

pub fn shape_addresses(function: &mut Function) {
    let cfg = Cfg::new(function);
    let stretches = stretches(function, &cfg);
    let mut shaper = Shaper {
        dominators: Dominators::new(&cfg),
        uses: use_counts(function),
        last_use: SecondaryMap::new(),
        pointers: FxHashMap::default(),
    };
    for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
        if guest_address(function, inst).is_none() {
            function
                .args(inst)
                .iter()
                .for_each(|&arg| shaper.last_use[arg] = shaper.last_use[arg].max(stretches[inst]));
        }
    }
    for &block in &cfg.order {
        function.blocks[block].term.uses().for_each(|value| shaper.last_use[value] = u32::MAX);
    }
    for &block in &cfg.order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            if let Some(address) = guest_address(function, inst) {
                shaper.pointers.entry(address).or_default().push((inst, block, stretches[inst]));
            }
            if let Op::Load(access) | Op::Store(access) = function.op(inst)
                && access.space != Space::Field
            {
                let pointer = function.args(inst)[0];
                let (pointer, offset) =
                    shaper.shape(&mut Builder::new(function, block), pointer, access.offset, stretches[inst]);
                if let Op::Load(access) | Op::Store(access) = &mut function.values[inst].op {
                    access.offset = offset;
                }
                function.values[inst].args[0] = pointer;
            }
            function.blocks[block].insts.push(inst);
        }
    }
}

impl Shaper {
    fn at_hand(&self, address: Value, block: Block, stretch: u32) -> Option<Value> {
        let serves = |&&(_, home, own): &&(Value, Block, u32)| {
            (own == stretch || self.last_use[address] < stretch) && self.dominators.dominates(home, block)
        };
        self.pointers.get(&address)?.iter().rev().take(8).find(serves).map(|&(pointer, ..)| pointer)
    }

    fn shape(&mut self, builder: &mut Builder, pointer: Value, offset: i32, stretch: u32) -> (Value, i32) {
        let context = builder.function.floating(Op::Context, Type::I32);
        let Some(address) = guest_address(builder.function, pointer) else {
            return match split_constant(builder.function, pointer) {
                (Some(base), constant)
                    if OFFSETS.contains(&offset.wrapping_add(constant as i32)) && self.uses[pointer] == 1 =>
                {
                    (base, offset.wrapping_add(constant as i32))
                }
                _ => (pointer, offset),
            };
        };
        let (base, constant) = split_constant(builder.function, address);
        let total = offset.wrapping_add(constant as i32);
        let Some(base) = base else { return (context, total) };
        // The sum need not be computed if only this pointer uses it.
        let is_spare = base == address || self.uses[address] == 1;
        if is_spare && !OFFSETS.contains(&total) {
            let anchor = builder.binary_with(Op::Add, context, u64::from(total as u32));
            return (builder.binary(Op::Add, anchor, base), 0);
        }
        let folds = OFFSETS.contains(&total) && (is_spare || self.at_hand(base, builder.block, stretch).is_some());
        let (address, offset) = if folds { (base, total) } else { (address, offset) };
        let pointer = self.at_hand(address, builder.block, stretch).unwrap_or_else(|| {
            let pointer = builder.binary(Op::Add, context, address);
            self.pointers.entry(address).or_default().push((pointer, builder.block, stretch));
            pointer
        });
        (pointer, offset)
    }
}

//! Where in the module an instruction came from.

use rustc_hash::FxHashMap;

/// Of a longer chain of inlined calls, only the innermost and the outermost are kept.
const DEEPEST_INLINING: usize = 15;

/// An index into a function's [`Sites`], or [`Origin::NONE`]. It never affects the generated code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Origin(u32);

impl Origin {
    pub const NONE: Origin = Origin(0);
}

/// The places that a function's instructions came from. It is empty unless the compile asked for origins.
#[derive(Clone, Debug, Default)]
pub struct Sites {
    /// For each origin, an offset in the module and the origin of the call that it was inlined at.
    all: Vec<(u32, Origin)>,
}

impl Sites {
    pub fn add(&mut self, offset: u32, inlined_at: Origin) -> Origin {
        self.all.push((offset, inlined_at));
        Origin(self.all.len() as u32)
    }

    /// The start of the function, if it is one of the module's.
    pub fn start(&self) -> Origin {
        Origin(self.all.len().min(1) as u32)
    }

    /// The offset of the origin's operator, and then that of each inlined call that leads to it, outward.
    pub fn offsets(&self, mut origin: Origin) -> impl Iterator<Item = u32> {
        std::iter::from_fn(move || {
            let (offset, inlined_at) = self.all[origin.0.checked_sub(1)? as usize];
            origin = inlined_at;
            Some(offset)
        })
    }
}

/// Maps a callee's origins into the function that it is inlined in.
pub struct Inlining<'a> {
    callee: &'a Sites,
    call: Origin,
    carried: FxHashMap<Origin, Origin>,
}

impl<'a> Inlining<'a> {
    pub fn new(callee: &'a Sites, call: Origin) -> Inlining<'a> {
        Inlining { callee, call, carried: FxHashMap::default() }
    }

    /// An instruction with no origin in the callee gets the origin of the call.
    pub fn carry(&mut self, origin: Origin, caller: &mut Sites) -> Origin {
        if origin == Origin::NONE {
            return self.call;
        }
        *self.carried.entry(origin).or_insert_with(|| {
            let offsets: Vec<u32> = self.callee.offsets(origin).take(DEEPEST_INLINING).collect();
            offsets.into_iter().rfold(self.call, |outer, offset| caller.add(offset, outer))
        })
    }
}

/// The name of each function that the module defines, by the offset at which it starts, ascending.
#[derive(Clone, Debug, Default)]
pub struct SourceFunctions(pub Vec<(u32, String)>);

impl SourceFunctions {
    /// The position of the function that holds an origin's offset.
    pub fn position(&self, offset: u32) -> usize {
        self.0.partition_point(|&(start, _)| start <= offset) - 1
    }

    pub fn name_at(&self, offset: u32) -> &str {
        &self.0[self.position(offset)].1
    }
}

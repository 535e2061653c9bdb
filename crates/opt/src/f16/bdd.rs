//! Words of 32 boolean functions, as reduced ordered binary decision diagrams. Two functions are equal exactly when
//! they are the same node.

use rustc_hash::FxHashMap;

/// Far more nodes than any conversion needs. Bounds the time spent on code that is not a conversion.
const MAX_NODES: usize = 1 << 14;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bit(u32);

pub const FALSE: Bit = Bit(0);
pub const TRUE: Bit = Bit(1);

/// The lowest bit first.
pub type Word = [Bit; 32];

pub fn constant(bits: u32) -> Word {
    std::array::from_fn(|at| Bit(bits >> at & 1))
}

pub fn shift_left(word: Word, count: usize) -> Word {
    std::array::from_fn(|at| at.checked_sub(count).map_or(FALSE, |from| word[from]))
}

pub fn shift_right(word: Word, count: usize, fill: Bit) -> Word {
    std::array::from_fn(|at| word.get(at + count).copied().unwrap_or(fill))
}

pub fn mask(word: Word, bits: u32) -> Word {
    std::array::from_fn(|at| if bits >> at & 1 != 0 { word[at] } else { FALSE })
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Node {
    /// Higher variables are tested first. The two constant nodes have variable 0.
    variable: u32,
    set: Bit,
    clear: Bit,
}

pub struct Diagrams {
    nodes: Vec<Node>,
    unique: FxHashMap<Node, Bit>,
    chosen: FxHashMap<[Bit; 3], Bit>,
    variables: u32,
}

impl Diagrams {
    pub fn new() -> Diagrams {
        let nodes = [FALSE, TRUE].map(|bit| Node { variable: 0, set: bit, clear: bit }).into();
        Diagrams { nodes, unique: FxHashMap::default(), chosen: FxHashMap::default(), variables: 0 }
    }

    /// Whether the node limit has been exceeded. All results after that point are meaningless.
    pub fn is_full(&self) -> bool {
        self.chosen.len() > MAX_NODES
    }

    /// A word of new variables.
    pub fn unknown(&mut self) -> Word {
        std::array::from_fn(|_| {
            self.variables += 1;
            self.node(Node { variable: self.variables, set: TRUE, clear: FALSE })
        })
    }

    fn node(&mut self, node: Node) -> Bit {
        if node.set == node.clear {
            return node.set;
        }
        *self.unique.entry(node).or_insert_with(|| {
            self.nodes.push(node);
            Bit(self.nodes.len() as u32 - 1)
        })
    }

    /// If-then-else. The recursion depth is at most the number of variables.
    pub fn choose(&mut self, condition: Bit, then: Bit, otherwise: Bit) -> Bit {
        let operands = [condition, then, otherwise];
        match operands {
            [TRUE, result, _] | [FALSE, _, result] | [result, TRUE, FALSE] => return result,
            _ if then == otherwise || self.is_full() => return then,
            _ => {}
        }
        if let Some(&result) = self.chosen.get(&operands) {
            return result;
        }
        let nodes = operands.map(|bit| (bit, self.nodes[bit.0 as usize]));
        let variable = nodes.iter().fold(0, |top, (_, node)| top.max(node.variable));
        let [set, clear] = [true, false].map(|is_set| {
            let [condition, then, otherwise] = nodes.map(|(bit, node)| match is_set {
                _ if node.variable != variable => bit,
                true => node.set,
                false => node.clear,
            });
            self.choose(condition, then, otherwise)
        });
        let result = self.node(Node { variable, set, clear });
        self.chosen.insert(operands, result);
        result
    }

    pub fn not(&mut self, bit: Bit) -> Bit {
        self.choose(bit, FALSE, TRUE)
    }

    pub fn and(&mut self, a: Bit, b: Bit) -> Bit {
        self.choose(a, b, FALSE)
    }

    pub fn or(&mut self, a: Bit, b: Bit) -> Bit {
        self.choose(a, TRUE, b)
    }

    pub fn xor(&mut self, a: Bit, b: Bit) -> Bit {
        let inverse = self.not(b);
        self.choose(a, inverse, b)
    }

    pub fn each(&mut self, a: Word, b: Word, op: fn(&mut Diagrams, Bit, Bit) -> Bit) -> Word {
        std::array::from_fn(|at| op(self, a[at], b[at]))
    }

    pub fn select(&mut self, condition: Bit, then: Word, otherwise: Word) -> Word {
        std::array::from_fn(|at| self.choose(condition, then[at], otherwise[at]))
    }

    pub fn add(&mut self, a: Word, b: Word, mut carry: Bit) -> Word {
        std::array::from_fn(|at| {
            let differ = self.xor(a[at], b[at]);
            let sum = self.xor(differ, carry);
            carry = self.choose(differ, carry, a[at]);
            sum
        })
    }

    pub fn is_below(&mut self, a: Word, b: Word) -> Bit {
        (0..32).fold(FALSE, |below, at| {
            let differ = self.xor(a[at], b[at]);
            self.choose(differ, b[at], below)
        })
    }

    pub fn any(&mut self, word: Word) -> Bit {
        word.into_iter().fold(FALSE, |any, bit| self.or(bit, any))
    }

    /// Whether two words are sure to be equal wherever `given` holds.
    pub fn agree(&mut self, given: Bit, a: Word, b: Word) -> bool {
        a.into_iter().zip(b).all(|(a, b)| self.and(given, a) == self.and(given, b)) && !self.is_full()
    }
}

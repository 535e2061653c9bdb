//! Walks a function and objdump's reading of it side by side, following every branch and literal.

use std::collections::{BTreeMap, HashMap};

use object::{Object, ObjectSection, ObjectSymbol};
use planish_ir::{DataContents, FuncId, Symbol};
use planish_mach::Reg;
use planish_thumb::emit::encode;
use planish_thumb::inst::{Callee, Cond, Op};
use planish_thumb::regs::{FLOAT, PC};

use crate::module::Module;
use crate::tools::Folder;

/// As objdump spells them, in the order of `Cond::ALL`.
const CONDS: [&str; 14] = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

fn cond_named(name: &str) -> Option<Cond> {
    CONDS.iter().position(|&known| known == name).map(|index| Cond::ALL[index])
}

fn holds(cond: Cond, flags: u8) -> bool {
    let [n, z, c, v] = [8, 4, 2, 1].map(|bit| flags & bit != 0);
    [z, c, n, v, c && !z, n == v, n == v && !z][cond as usize / 2] == (cond as usize).is_multiple_of(2)
}

fn register_name(reg: Reg, is_double: bool) -> String {
    match reg.index() {
        14 => "lr".into(),
        number @ 0..16 => format!("r{number}"),
        number if is_double => format!("d{}", (number - 16) / 2),
        number => format!("s{}", number - 16),
    }
}

#[derive(Debug)]
struct Line {
    address: u32,
    size: u32,
    mnemonic: String,
    operands: String,
    /// The condition that an `it` gives it.
    when: Option<Cond>,
    ends_block: bool,
}

impl Line {
    fn next(&self) -> u32 {
        self.address + self.size
    }

    /// The address before objdump's `<symbol+offset>`.
    fn target(&self) -> u32 {
        let (before, _) = self.operands.split_once(" <").unwrap_or_else(|| panic!("no target: {self:x?}"));
        u32::from_str_radix(before.rsplit([' ', '(']).next().unwrap(), 16).unwrap()
    }

    /// If it is a `b`, its condition.
    fn branch(&self) -> Option<Option<Cond>> {
        let cond = self.mnemonic.strip_prefix('b')?.split_once('.')?.0;
        if cond.is_empty() { Some(None) } else { cond_named(cond).map(Some) }
    }

    fn is(&self, mnemonic: &str, operands: &str) -> bool {
        let name = format!("{mnemonic}{}", self.when.map_or("", |cond| CONDS[cond as usize]));
        self.mnemonic.split('.').next() == Some(&name) && self.operands.starts_with(operands)
    }
}

pub struct Linked<'a> {
    module: &'a Module,
    sections: Vec<(u32, Vec<u8>)>,
    /// The address and size of each.
    symbols: HashMap<String, (u32, u32)>,
    /// The instructions, without what the mapping symbols mark as data.
    lines: BTreeMap<u32, Line>,
    /// How many instructions the walks have checked.
    pub followed: usize,
}

impl<'a> Linked<'a> {
    pub fn sections(elf: &[u8]) -> Vec<(u32, Vec<u8>)> {
        let file = object::File::parse(elf).unwrap();
        let sections = [".text", ".rodata"].into_iter().filter_map(|name| file.section_by_name(name));
        sections.map(|section| (section.address() as u32, section.data().unwrap().to_vec())).collect()
    }

    pub fn new(module: &'a Module, folder: &Folder) -> Linked<'a> {
        let elf = folder.read("ours.elf");
        let file = object::File::parse(&*elf).unwrap();
        let symbols = file
            .symbols()
            .map(|symbol| (symbol.name().unwrap().into(), (symbol.address() as u32, symbol.size() as u32)));
        let mut lines = BTreeMap::new();
        let mut block = Vec::new();
        for line in folder.run("arm-none-eabi-objdump -dz -Mreg-names-std ours.elf").lines() {
            let fields: Vec<_> = line.splitn(4, '\t').collect();
            let [address, bits, mnemonic, ref operands @ ..] = fields[..] else { continue };
            assert!(!line.contains("UNPREDICTABLE") && !line.contains("unpredictable"), "{line}");
            let when = block.pop();
            if mnemonic.starts_with('.') {
                assert_eq!(when, None, "data in an it block: {line}");
                continue;
            }
            if let Some(letters) = mnemonic.strip_prefix("it") {
                let first = cond_named(operands[0]).unwrap();
                block.extend(letters.chars().rev().map(|letter| if letter == 't' { first } else { first.inverse() }));
                block.push(first);
            }
            let address = u32::from_str_radix(address.trim().trim_end_matches(':'), 16).unwrap();
            let size = 2 * bits.split_whitespace().count() as u32;
            let (mnemonic, operands) = (mnemonic.into(), operands.concat());
            lines.insert(address, Line { address, size, mnemonic, operands, when, ends_block: block.is_empty() });
        }
        Linked { module, sections: Linked::sections(&elf), symbols: symbols.collect(), lines, followed: 0 }
    }

    fn symbol(&self, symbol: Symbol) -> (u32, u32) {
        self.symbols[match symbol {
            Symbol::Func(id) => &self.module.program.declarations[id].name,
            Symbol::Data(id) => &self.module.program.data[id].name,
        }]
    }

    fn start(&self, function: FuncId) -> u32 {
        let (address, _) = self.symbol(Symbol::Func(function));
        assert_eq!(address & 1, 1, "no Thumb bit");
        address - 1
    }

    pub fn size(&self, function: FuncId) -> u32 {
        self.symbol(Symbol::Func(function)).1
    }

    pub fn has_symbol(&self, name: &str) -> bool {
        self.symbols.contains_key(name)
    }

    /// The mnemonics of a function, but for those of filler and padding.
    pub fn outline(&self, function: FuncId) -> String {
        let lines = self.lines.range(self.start(function)..self.start(function) + self.size(function));
        let mnemonics = lines.map(|(_, line)| line.mnemonic.as_str());
        mnemonics.filter(|mnemonic| !["movt", "mov", "nop"].contains(mnemonic)).collect::<Vec<_>>().join(" ")
    }

    fn bytes(&self, address: u32, size: usize) -> &[u8] {
        let (start, bytes) = self.sections.iter().find(|(start, _)| *start <= address).unwrap();
        &bytes[(address - start) as usize..][..size]
    }

    fn data(&self, address: u32, size: u32) -> u64 {
        let before = self.lines.range(..address + size).next_back().unwrap().1;
        assert!(before.next() <= address, "{address:#x} is not marked as data");
        self.bytes(address, size as usize).iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    }

    fn line(&self, address: u32) -> &Line {
        self.lines.get(&address).unwrap_or_else(|| panic!("control comes to {address:#x}, which is no instruction"))
    }

    /// The next instruction to do anything, past `it`s and the jumps that stay in the function.
    fn settle(&self, mut address: u32, function: FuncId) -> &Line {
        let inside = self.start(function) + 1..self.start(function) + self.size(function);
        loop {
            let line = self.line(address);
            address = match line.branch() {
                Some(None) if inside.contains(&line.target()) => line.target(),
                _ if line.mnemonic.starts_with("it") => line.next(),
                _ => return line,
            };
        }
    }

    /// Where a branch goes, which must not be into an `it` block.
    fn landing(&self, address: u32) -> u32 {
        assert_eq!(self.line(address).when, None, "a branch into an it block at {address:#x}");
        address
    }

    /// Checks that under any flags that let it be taken, the branch comes to `function` by way of branches alone.
    fn follow_exit(&self, line: &Line, cond: Option<Cond>, function: FuncId) {
        assert_eq!(line.branch(), Some(cond), "{line:x?}");
        let (mut hop, goal) = (line, self.start(function));
        for _ in 0..self.lines.len() {
            let hop_cond = hop.branch().unwrap_or_else(|| panic!("{line:x?} leads to {hop:x?}"));
            let taken = |cond: Option<Cond>, flags| cond.is_none_or(|cond| holds(cond, flags));
            assert!((0..16).all(|flags| !taken(cond, flags) || taken(hop_cond, flags)), "{line:x?} stops at {hop:x?}");
            assert!(hop.ends_block);
            if hop.target() == goal {
                return;
            }
            hop = self.line(self.landing(hop.target()));
            if hop.mnemonic == "it" {
                hop = self.line(hop.next());
            }
        }
        panic!("{line:x?} leads into a cycle");
    }

    fn loaded(&self, line: &Line, rd: Reg, size: u32) -> u64 {
        let mnemonic = if FLOAT.contains(rd) { "vldr" } else { "ldr" };
        let operands = format!("{}, [pc", register_name(rd, size == 8));
        // objdump takes an offset from -0xe00 to -0xeff for the mark of `ldrt`, which has no form with pc.
        assert!(line.is(mnemonic, &operands) || line.is("ldrt", &format!("{operands}, #-3")), "{line:x?}");
        assert!(line.target().is_multiple_of(4));
        self.data(line.target(), size)
    }

    pub fn follow_all(&mut self) {
        self.followed = self.module.unit.functions.iter().map(|code| self.follow(code)).sum();
        for (id, data) in self.module.program.data.iter().filter(|(_, data)| self.has_symbol(&data.name)) {
            let (address, size) = self.symbol(Symbol::Data(id));
            assert!(address.is_multiple_of(data.align));
            match &data.contents {
                DataContents::Guest(bytes) | DataContents::Table(bytes) => {
                    assert_eq!(self.bytes(address, size as usize), bytes)
                }
                DataContents::Reserved(reserved) => assert_eq!((size, address >> 28), (*reserved, 2)),
                DataContents::Functions(entries) => {
                    for (entry, at) in entries.iter().zip((address..).step_by(4)) {
                        let distance = entry.map_or(0, |function| (self.start(function) | 1).wrapping_sub(address));
                        assert_eq!(self.data(at, 4), distance.into());
                    }
                }
            }
        }
    }

    /// Returns how many instructions can be reached. No loop may be made of jumps alone.
    fn follow(&self, &(id, ref insts): &planish_mach::Routine<planish_thumb::inst::Inst>) -> usize {
        let positions = insts.iter().enumerate();
        let labels: HashMap<_, _> = positions
            .filter_map(|(index, inst)| if let Op::Label(block) = inst.op { Some((block, index)) } else { None })
            .collect();
        let mut seen = HashMap::new();
        let mut work = vec![(0, self.start(id))];
        while let Some((index, address)) = work.pop() {
            let inst = &insts[index];
            let mut line = self.settle(address, id);
            if let Some(earlier) = seen.insert(index, line.address) {
                assert_eq!(earlier, line.address, "two ways to {inst} part");
                continue;
            }
            let mut falls_through = true;
            match inst.op {
                Op::Label(_) => {
                    work.push((index + 1, address));
                    continue;
                }
                Op::Jump(to) => {
                    work.push((labels[&to], address));
                    continue;
                }
                Op::JumpIf(cond, to) => {
                    assert!(line.branch() == Some(Some(cond)) && line.ends_block, "{inst}: {line:x?}");
                    work.push((labels[&to], self.landing(line.target())));
                }
                Op::JumpIfZero { zero, rn, to } => {
                    if !line.is(if zero { "cbz" } else { "cbnz" }, &format!("{},", register_name(rn, false))) {
                        assert!(line.is("cmp", &format!("{}, #0", register_name(rn, false))), "{inst}: {line:x?}");
                        line = self.settle(line.next(), id);
                        assert_eq!(line.branch(), Some(Some(if zero { Cond::Eq } else { Cond::Ne })));
                    }
                    work.push((labels[&to], self.landing(line.target())));
                }
                Op::JumpTable { index, ref targets } => {
                    let operands = format!("[pc, {}", register_name(index, false));
                    let width = if line.is("tbb", &operands) { 1 } else { 2 };
                    assert!(width == 1 || line.is("tbh", &operands), "{inst}: {line:x?}");
                    for (to, entry) in targets.iter().zip((line.next()..).step_by(width as usize)) {
                        work.push((labels[to], self.landing(line.next() + 2 * self.data(entry, width) as u32)));
                    }
                    falls_through = false;
                }
                Op::TailCall(to) => {
                    self.follow_exit(line, inst.when, to);
                    falls_through = inst.when.is_some();
                }
                Op::Trap(cond, trap) => {
                    self.follow_exit(line, cond, self.module.unit.trap_stubs[&trap]);
                    falls_through = cond.is_some();
                }
                ref op => {
                    assert_eq!(line.when, inst.when, "{inst}: {line:x?}");
                    line = self.follow_straight(op, line, id);
                    let leaves =
                        matches!(op, Op::JumpTo(_) | Op::Undefined) || matches!(op, Op::Pop(list) if list.contains(PC));
                    let is_last = leaves || matches!(op, Op::Call(..) | Op::Test { .. } | Op::FloatFlags);
                    assert!(line.ends_block || !is_last, "{inst} must end its block");
                    falls_through = !leaves || inst.when.is_some();
                }
            }
            if falls_through {
                work.push((index + 1, line.next()));
            }
        }
        seen.len()
    }

    /// Checks an instruction that has no branch to follow, and returns its last line.
    fn follow_straight<'b>(&'b self, op: &Op, line: &'b Line, function: FuncId) -> &'b Line {
        match *op {
            Op::Call(Callee::Direct(callee), _) => {
                assert!(line.is("bl", "") && line.target() == self.start(callee), "{line:x?}")
            }
            Op::Literal { rd, bits } => assert_eq!(self.loaded(line, rd, 4), bits.into()),
            Op::DoubleLiteral { rd, bits } => assert_eq!(self.loaded(line, rd, 8), bits),
            Op::Address { rd, symbol, offset } => {
                let (word, expected) = (self.loaded(line, rd, 4) as u32, self.symbol(symbol).0.wrapping_add(offset));
                let is_reserved = |id| {
                    matches!(self.module.program.data[id], planish_ir::Data { contents: DataContents::Reserved(_), .. })
                };
                if matches!(symbol, Symbol::Data(id) if is_reserved(id)) {
                    assert_eq!(word, expected);
                } else {
                    let add = self.settle(line.next(), function);
                    assert!(
                        add.is("add", &format!("{}, pc", register_name(rd, false))) && add.when == line.when,
                        "{add:x?}"
                    );
                    assert_eq!(word.wrapping_add(add.address + 4), expected, "{op}");
                    return add;
                }
            }
            _ => {
                let expected: Vec<_> = encode(op, line.when.is_some()).unwrap().bytes().collect();
                assert_eq!(self.bytes(line.address, line.size as usize), expected, "{op}: {line:x?}");
            }
        }
        line
    }
}

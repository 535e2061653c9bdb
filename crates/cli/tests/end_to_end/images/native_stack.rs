//! Bounds the stack of a Thumb function that another compiler has made, from objdump's listing.

use std::collections::HashMap;

struct Function<'a> {
    name: &'a str,
    /// Each mnemonic, with its operands.
    instructions: Vec<(&'a str, &'a str)>,
}

/// By address, since local names repeat.
type Functions<'a> = HashMap<u32, Function<'a>>;

/// It fails on recursion, on a call through a register, and on a frame whose size varies.
pub fn most_stack(listing: &str, entry: &str) -> u32 {
    let function = |text| {
        let mut lines = str::lines(text);
        let (address, name) = lines.next()?.strip_suffix(">:")?.split_once(" <")?;
        let instructions = lines.filter_map(|line| {
            let mut parts = line.split('\t').skip(1);
            Some((parts.next()?, parts.next().unwrap_or_default()))
        });
        Some((u32::from_str_radix(address, 16).ok()?, Function { name, instructions: instructions.collect() }))
    };
    let functions = Functions::from_iter(listing.split("\n\n").filter_map(function));
    let (&start, _) = functions.iter().find(|(_, function)| function.name == entry).unwrap();
    most_from(start, &functions, &mut HashMap::new())
}

/// All that a function ever takes counts at each of its calls and jumps. `known` has `None` for those that are active.
fn most_from(start: u32, functions: &Functions, known: &mut HashMap<u32, Option<u32>>) -> u32 {
    let Function { name, instructions } = &functions[&start];
    if let Some(most) = known.get(&start) {
        return most.unwrap_or_else(|| panic!("{name} recurses"));
    }
    known.insert(start, None);
    let (mut own, mut callees) = (0, 0);
    for &(mnemonic, operands) in instructions {
        let is_indirect = mnemonic.starts_with("blx") || (mnemonic.starts_with("bx") && operands != "lr");
        assert!(!is_indirect && !mnemonic.starts_with("vpush"), "{name} has {mnemonic} {operands}");
        own += pushed(mnemonic, operands);
        if let Some((address, label)) = operands.split_once(" <").filter(|_| mnemonic.starts_with('b')) {
            let target = u32::from_str_radix(address, 16).unwrap();
            if functions.contains_key(&target) && (target != start || mnemonic == "bl") {
                callees = callees.max(most_from(target, functions, known));
            } else {
                assert!(label.starts_with(name), "{name} jumps into {label}");
            }
        }
    }
    known.insert(start, Some(own + callees));
    own + callees
}

fn pushed(mnemonic: &str, operands: &str) -> u32 {
    let number = |text: &str| text.parse().unwrap_or_else(|_| panic!("{mnemonic} {operands} takes an unknown amount"));
    if mnemonic.starts_with("push") || (mnemonic.starts_with("stmdb") && operands.starts_with("sp!")) {
        4 * operands.rsplit('{').next().unwrap().split(',').count() as u32
    } else if mnemonic.starts_with("sub") && operands.starts_with("sp,") {
        number(operands.rsplit('#').next().unwrap())
    } else {
        operands.strip_suffix("]!").and_then(|it| it.split_once("[sp, #-")).map_or(0, |(_, bytes)| number(bytes))
    }
}

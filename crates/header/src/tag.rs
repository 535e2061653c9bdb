//! The two inline functions of a tag, as both kinds of header have them.

use planish_wasm::{TagType, ValueType};

pub struct TagFunction {
    pub comment: &'static str,
    /// The result type and the name.
    pub head: String,
    /// Those after the instance.
    pub params: Vec<String>,
    pub statements: Vec<String>,
}

impl TagFunction {
    /// The one that throws, and the one that reads. `thrown` goes before a member of the `planish_exception`, and `tag` is
    /// an expression for the tag's address.
    pub fn both(ty: &TagType, [thrower, catcher]: [&str; 2], thrown: &str, tag: &str) -> [TagFunction; 2] {
        let mut writes = vec![format!("{thrown}tag = {tag}")];
        let mut reads = vec![format!("if (!{thrown}tag || {thrown}tag != {tag}) return 0")];
        for (index, (&ty, offset)) in ty.params.iter().zip(ty.offsets().0).enumerate() {
            if ty == ValueType::V128 {
                let place = format!("(uint8_t *){thrown}values + {offset}");
                writes.push(format!("planish_move({place}, &v{index}, 16)"));
                reads.push(format!("planish_move(v{index}, {place}, 16)"));
            } else {
                let place =
                    format!("{thrown}values[{}].{}", offset / 8, if ty.is_number() { ty.name() } else { "ref" });
                writes.push(format!("{place} = v{index}"));
                reads.push(format!("*v{index} = {place}"));
            }
        }
        writes.push("return PLANISH_TRAP_EXCEPTION".to_owned());
        reads.push("return 1".to_owned());
        let params = |star| ty.params.iter().zip(0..).map(|(ty, at)| format!("{} {star}v{at}", ty.c_type())).collect();
        [
            TagFunction {
                comment: "An import returns this to throw an exception with the tag.",
                head: format!("planish_trap {thrower}"),
                params: params(""),
                statements: writes,
            },
            TagFunction {
                comment: "After PLANISH_TRAP_EXCEPTION, whether what was thrown has the tag. If so, it gives the values.",
                head: format!("int {catcher}"),
                params: params("*"),
                statements: reads,
            },
        ]
    }
}

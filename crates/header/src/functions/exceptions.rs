//! The functions that read and throw exceptions.

use planish_wasm::{Abi, Descriptor, Exceptions, Interface, Tag};

use super::Writer;
use crate::tag::TagFunction;

impl Writer<'_> {
    pub(super) fn exceptions(&mut self) {
        let Interface { name, exceptions: Some(Exceptions { pending, channel, tags }), abi, .. } = self.interface
        else {
            return;
        };
        let pending = self.member(*pending);
        put!(self.out, "/* What was thrown, after PLANISH_TRAP_EXCEPTION. It holds until the guest runs again. */");
        if *abi == Abi::Instance {
            put!(self.out, "/* An import throws by filling it in, and returning that code. */");
        }
        self.inline(&format!("planish_exception *{name}_exception"), &[], &[format!("return &{pending}")]);
        if let Some(channel) = *channel {
            put!(
                self.out,
                "/* Give the same one to all instances that call each other's funcrefs, to carry what they throw. */"
            );
            self.setter(&format!("{name}_share_exceptions"), "planish_exception", channel);
        }
        for Tag { ty, descriptor, thrower, catcher } in tags.iter().filter(|tag| tag.ty.is_portable()) {
            let tag = match *descriptor {
                Descriptor::Own(offset) => format!("&{}", self.member(offset)),
                Descriptor::Bound(binding) => format!("(const planish_tag *){}", self.unseal(binding)),
            };
            // Under the direct ABI an import has no code to return.
            let functions = TagFunction::both(ty, [thrower, catcher], &format!("{pending}."), &tag);
            for TagFunction { comment, head, params, statements } in &functions[usize::from(*abi == Abi::Direct)..] {
                put!(self.out, "/* {comment} */");
                self.inline(head, &Vec::from_iter(params.iter().map(String::as_str)), statements);
            }
        }
    }
}

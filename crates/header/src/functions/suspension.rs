//! The functions of `--suspend`.

use planish_wasm::{Interface, Suspension};

use super::Writer;

impl Writer<'_> {
    pub(super) fn suspension(&mut self) {
        let Interface { name, suspension: Some(Suspension { state, .. }), .. } = self.interface else { return };
        let (resume, state) = (Suspension::resume_name(name), self.member(*state));
        put!(
            self.out,
            "/* Goes on with the call that gave PLANISH_SUSPENDED or PLANISH_TRAP_OUT_OF_FUEL. Its results go through the\n \
             * pointers that it was first given. */"
        );
        put!(self.out, "planish_trap {resume}({}) PLANISH_SYMBOL({resume});\n", self.params(&[]));
        put!(self.out, "/* While this holds, any other call gives PLANISH_TRAP_BUSY. */");
        self.inline(&format!("int {name}_is_suspended"), &[], &[format!("return {state} != 0")]);
        put!(self.out, "/* Drops any suspended call, as a trap would. */");
        self.inline(&format!("void {name}_cancel"), &[], &[format!("{state} = 0")]);
    }
}

//! The host's access to a sparse memory.

use planish_wasm::{Abi, Interface, Memory, SparsePlace};

use super::Writer;

impl Writer<'_> {
    /// `params` declare an address and a length.
    pub(super) fn sparse_memory(&mut self, memory: &Memory, place: SparsePlace, params: [&str; 2]) {
        let Interface { name, abi, .. } = self.interface;
        let ([give, peek], [address, length]) = (SparsePlace::entries(name), params);
        let range = ["uint32_t address", "uint32_t length"];
        put!(self.out, "/* These two serve the functions below. */");
        put!(self.out, "uint32_t {give}({}) PLANISH_SYMBOL({give});", self.params(&range));
        put!(self.out, "uint32_t {peek}({}) PLANISH_SYMBOL({peek});\n", self.params(&[range[0], range[1], "void *to"]));

        let instance = if *abi == Abi::Instance { "instance, " } else { "" };
        let size = place.size.map_or_else(|| format!("{}u", place.initial), |size| self.member(size));
        let refuse = |with: &str| format!("if (address > {size} || length > {size} - address) return {with}");
        let out_of_bounds = refuse("PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS");
        let ram = format!("{}, {}u", self.member(place.offset), place.bytes);
        put!(
            self.out,
            "/* Gives so many bytes of memory RAM in one piece. It is NULL unless they are in bounds and fit. The pointer\n \
             * holds until the guest runs, or until the next {} or {}. */",
            memory.c_name,
            memory.writer
        );
        let statements = [
            "uint32_t offset".to_owned(),
            refuse("NULL"),
            format!("offset = {give}({instance}(uint32_t)address, (uint32_t)length)"),
            format!("return offset ? planish_range({ram}, offset, length) : NULL"),
        ];
        self.inline(&format!("uint8_t *{}", memory.c_name), &params, &statements);

        put!(
            self.out,
            "/* Copies from memory, and takes no RAM. Unless the whole range is in bounds it copies nothing. */"
        );
        let most = Interface::PEEK_BYTES;
        let statements = [
            format!("uint8_t last[{most}], *at = (uint8_t *)to"),
            "uint32_t count".to_owned(),
            out_of_bounds.clone(),
            format!(
                "for (; length; at += count, address += count, length -= count)\n        \
                 if (!(count = {peek}({instance}(uint32_t)address, (uint32_t)length, length < {most} ? last : at))\n            \
                 || count > length || count > {most}) return PLANISH_TRAP_MEMORY_OUT_OF_BOUNDS;\n        \
                 else if (length < {most}) planish_move(at, last, count)"
            ),
            "return PLANISH_TRAP_NONE".to_owned(),
        ];
        self.inline(&format!("planish_trap {}", memory.reader), &[address, "void *to", length], &statements);

        put!(self.out, "/* Copies to memory. Unless the whole range is in bounds and finds RAM it copies nothing. */");
        let statements = [
            "uint8_t *bytes".to_owned(),
            out_of_bounds,
            format!("bytes = {}({instance}address, length)", memory.c_name),
            "if (!bytes) return PLANISH_TRAP_OUT_OF_MEMORY".to_owned(),
            "planish_move(bytes, from, (size_t)length)".to_owned(),
            "return PLANISH_TRAP_NONE".to_owned(),
        ];
        self.inline(&format!("planish_trap {}", memory.writer), &[address, "const void *from", length], &statements);

        put!(self.out, "/* The most RAM that the instance has used since {name}_init, as a SIZE for --sparse. */");
        self.inline(&format!("size_t {name}_peak_ram"), &[], &[format!("return {}", self.member(place.peak))]);
    }
}

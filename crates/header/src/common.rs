//! The declarations that all headers share, under their own include guard.

use planish_image::Refusal;
use planish_ir::Trap;
use planish_wasm::Interface;

pub fn write(out: &mut String) {
    let macro_name = |trap: Trap| format!("PLANISH_TRAP_{}", trap.name().to_uppercase());
    put!(out, "#ifndef PLANISH_COMMON\n#define PLANISH_COMMON\n");
    put!(out, "/* Why a call stopped. Codes from PLANISH_TRAP_HOST up are the host's own. */");
    put!(out, "typedef uint32_t planish_trap;");
    put!(out, "#define PLANISH_TRAP_NONE 0u");
    for trap in Trap::ALL {
        put!(out, "#define {} {}u", macro_name(trap), trap.code());
    }
    for refusal in Refusal::ALL {
        put!(out, "#define PLANISH_TRAP_{} {}u", refusal.name(), refusal.code());
    }
    put!(out, "#define PLANISH_SUSPENDED {}", macro_name(Trap::Suspended));
    put!(out, "#define PLANISH_TRAP_HOST {}u\n", Trap::FIRST_HOST_CODE);
    put!(out, "static inline const char *planish_trap_name(planish_trap trap) {{");
    put!(out, "    switch (trap) {{");
    put!(out, "    case PLANISH_TRAP_NONE: return \"no trap\";");
    for trap in Trap::ALL {
        put!(out, "    case {}: return \"{}\";", macro_name(trap), trap.message());
    }
    for refusal in Refusal::ALL {
        put!(out, "    case PLANISH_TRAP_{}: return \"{refusal}\";", refusal.name());
    }
    put!(out, "    default: return trap >= PLANISH_TRAP_HOST ? \"host trap\" : \"unknown trap\";");
    put!(out, "    }}\n}}\n");
    put!(out, "#define PLANISH_SEAL {:#x}u\n", Interface::SEAL);
    out.push_str(include_str!("common.h"));
    put!(out, "\n#endif\n");
}

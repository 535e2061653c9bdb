/* Follows a board's VECTORS, CODE and RAM regions, of which the first two may be one, and STACK_BYTES. */
ENTRY(reset)
SECTIONS {
  .vectors : { KEEP(*(.vectors)) /* FLASH_CONFIGURATION */ } > VECTORS
  .text : { code_start = .; *(.text .text.*) . = ALIGN(4); } > CODE
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) . = ALIGN(4); } > CODE
  .ARM.exidx : { *(.ARM.exidx*) } > CODE

  /* The stack lies lowest, so that an overflow leaves RAM and faults. */
  .stack (NOLOAD) : { stack_bottom = .; . += STACK_BYTES; . = ALIGN(8); stack_top = .; } > RAM
  .data : ALIGN(4) { data_start = .; *(.data .data.* .sdata .sdata.*) . = ALIGN(4); data_end = .; } > RAM AT > CODE
  data_image = LOADADDR(.data);
  flash_end = data_image + SIZEOF(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss .bss.* .sbss .sbss.* COMMON) . = ALIGN(4); bss_end = .; } > RAM AT > RAM
  arena_start = ALIGN(bss_end, 16);
  arena_end = ORIGIN(RAM) + LENGTH(RAM);
}

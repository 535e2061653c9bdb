/* QEMU's virt board has only RAM, and starts at its first byte. The first part stands in for flash. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x80000000, LENGTH = 4M
  RAM (rw) : ORIGIN = 0x80400000, LENGTH = 4M
}
ENTRY(reset)
SECTIONS {
  .text : { KEEP(*(.reset)) *(.text .text.*) } > FLASH
  .rodata : { *(.rodata .rodata.* .srodata .srodata.*) . = ALIGN(8); } > FLASH
  .data : ALIGN(8) { data_start = .; *(.data .data.* .sdata .sdata.*) data_end = .; } > RAM AT > FLASH
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss .bss.* .sbss .sbss.* COMMON) bss_end = .; } > RAM AT > RAM
  .noinit (NOLOAD) : { *(.noinit) } > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
}

/* QEMU's virt. The linker reaches the variables near __global_pointer$ through gp. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x80000000, LENGTH = 8M
  RAM (rw)   : ORIGIN = 0x80800000, LENGTH = 8M
}
ENTRY(reset)
SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > FLASH
  .text    : { *(.text .text.*) } > FLASH
  .rodata  : { *(.rodata .rodata.*) } > FLASH
  .data    : { *(.data .data.*) __global_pointer$ = . + 0x800; *(.srodata .srodata.* .sdata .sdata.*) } > RAM
  .bss (NOLOAD) : { *(.sbss .sbss.*) *(.bss .bss.* COMMON) . = ALIGN(8); end = .; } > RAM
  /* picolibc keeps errno in thread-local storage. */
  .tbss (NOLOAD) : { __tls_base = .; *(.tbss .tbss.*) } > RAM
  __stack_top = ORIGIN(RAM) + LENGTH(RAM);
  __heap_start = end + 256;
  __heap_end = __stack_top - 1M;
  /DISCARD/ : { *(.eh_frame*) }
}

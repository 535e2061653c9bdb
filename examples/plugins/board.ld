/* QEMU's mps2-an386. The slots are in no section, so flashing a firmware leaves them alone. */
MEMORY {
  FLASH (rx) : ORIGIN = 0x00000000, LENGTH = 128K
  SLOTS (rx) : ORIGIN = 0x00020000, LENGTH = 128K
  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 96K
}
ENTRY(reset)
SECTIONS {
  .vectors : {
    KEEP(*(.vectors))
    /* Kinetis and S32K parts read 0x400 to 0x40f as their security settings, and code there can lock them for good. */
    FILL(0xffffffff) . = 0x400;
    LONG(0xffffffff) LONG(0xffffffff) LONG(0xffffffff) LONG(0xfffffffe)
  } > FLASH
  .text : { *(.text .text.*) *(.rodata .rodata.*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_start = .; *(.data .data.*) data_end = .; } > RAM AT > FLASH
  data_image = LOADADDR(.data);
  .bss (NOLOAD) : { bss_start = .; *(.bss .bss.* COMMON) bss_end = .; } > RAM AT > RAM
  stack_top = ORIGIN(RAM) + LENGTH(RAM);
  slots = ORIGIN(SLOTS);
}

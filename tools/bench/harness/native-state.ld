/* Gathers the native program's variables, so that versus.c can restore them before each call. */
SECTIONS {
  .native_state : {
    native_state = .;
    */native.o(.data .data.* .bss .bss.*)
    */native.a:(.data .data.* .bss .bss.*)
    native_state_end = .;
  }
} INSERT AFTER .data;

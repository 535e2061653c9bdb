/* An STM32F405, which QEMU has as netduinoplus2. The firmware needs only this much of it. */
MEMORY {
  FLASH : ORIGIN = DEFINED(FLASH_START) ? FLASH_START : 0x08000000, LENGTH = 64K
  RAM : ORIGIN = 0x20000000, LENGTH = 16K
}

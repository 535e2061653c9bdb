# cmake -B build --toolchain cortex-m4f.cmake && cmake --build build --target run
cmake_minimum_required(VERSION 3.21)
project(two_modules C)

include(../../cmake/Planish.cmake)

# The guest is built by another compiler than the firmware. clang's own choice is a stack of 64 KiB.
find_program(CLANG NAMES clang-19 clang REQUIRED)
add_custom_command(
  OUTPUT filter.wasm
  COMMAND ${CLANG} --target=wasm32 -O2 -nostdlib -Wl,--no-entry,-z,stack-size=512
          ${CMAKE_CURRENT_SOURCE_DIR}/filter.c -o filter.wasm
  DEPENDS filter.c
  VERBATIM)

planish_add_module(filter ${CMAKE_CURRENT_BINARY_DIR}/filter.wasm OPTIONS --memory 2K)
planish_add_module(crc crc.wat)

add_executable(firmware.elf main.c ../firmware/start.c)
target_compile_options(firmware.elf PRIVATE -O2 -Wall -Wextra -pedantic)
target_link_libraries(firmware.elf PRIVATE filter crc)
target_link_options(firmware.elf PRIVATE -T${CMAKE_CURRENT_SOURCE_DIR}/../firmware/board.ld -nostartfiles
                    --specs=nano.specs --specs=rdimon.specs -Wl,--gc-sections)

add_custom_target(
  run
  COMMAND qemu-system-arm -M mps2-an386 -display none -serial none -monitor none -nic none
          -semihosting-config enable=on,target=native -kernel $<TARGET_FILE:firmware.elf>
  VERBATIM)

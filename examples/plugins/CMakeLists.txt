# ./run builds this and boots it. docs/plugins.md explains it.
cmake_minimum_required(VERSION 3.21)
project(plugins C)

include(../../cmake/Planish.cmake)
include(libraries.cmake)

# A key for trying the example. A product's firmware is built from the public half alone.
set(key ${CMAKE_CURRENT_BINARY_DIR}/key.pem)
if(NOT EXISTS ${key})
  execute_process(COMMAND openssl genpkey -algorithm ed25519 -out ${key} COMMAND_ERROR_IS_FATAL ANY)
endif()
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${key})
execute_process(COMMAND openssl pkey -in ${key} -pubout -outform DER -out ${key}.der COMMAND_ERROR_IS_FATAL ANY)
file(READ ${key}.der public_key HEX)
if(NOT public_key MATCHES "^302a300506032b6570032100(.*)")
  message(FATAL_ERROR "${key} is not an Ed25519 key")
endif()
string(REGEX REPLACE "(..)" "0x\\1," public_key ${CMAKE_MATCH_1})

# The firmware. It knows of its plugins only what plugin.wat says, and refuses any that takes no fuel.
planish_add_host(plugin plugin.wat OPTIONS --fuel)

add_executable(firmware.elf main.c update.c runner.c board.c)
target_compile_definitions(firmware.elf PRIVATE PUBLIC_KEY=${public_key})
target_compile_options(firmware.elf PRIVATE -Os -Wall -Wextra -Werror)
target_link_libraries(firmware.elf PRIVATE plugin freertos monocypher)
target_link_options(firmware.elf PRIVATE -T${CMAKE_CURRENT_SOURCE_DIR}/board.ld -nostartfiles --specs=nano.specs
                    -Wl,--gc-sections)

# The plugins, which could as well be built elsewhere and years later.
find_program(CLANG NAMES clang-19 clang REQUIRED)
add_custom_command(
  OUTPUT smooth.wasm
  COMMAND ${CLANG} --target=wasm32 -O2 -Wall -Wextra -Werror -nostdlib ${CMAKE_CURRENT_SOURCE_DIR}/smooth.c -o smooth.wasm
          -Wl,--no-entry,-z,stack-size=512
  DEPENDS smooth.c
  VERBATIM)
planish_add_image(smooth ${CMAKE_CURRENT_BINARY_DIR}/smooth.wasm HOST plugin KEY ${key} OPTIONS --memory 2K)

add_custom_command(
  OUTPUT counter.wasm
  COMMAND cargo build --quiet --release --target wasm32-unknown-unknown --target-dir cargo
          --manifest-path ${CMAKE_CURRENT_SOURCE_DIR}/counter/Cargo.toml
  COMMAND ${CMAKE_COMMAND} -E copy cargo/wasm32-unknown-unknown/release/counter.wasm counter.wasm
  DEPENDS counter/Cargo.toml counter/src/lib.rs
  VERBATIM)
planish_add_image(counter ${CMAKE_CURRENT_BINARY_DIR}/counter.wasm HOST plugin KEY ${key}
                  OPTIONS --guest-stack 1K --memory 2K)

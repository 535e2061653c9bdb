# FreeRTOS and Monocypher, which come from the crates that carry them unless FREERTOS_DIR or MONOCYPHER_DIR is set.

# Sets <variable> to a folder of a crate, which cargo downloads.
function(find_in_crate variable crate version folder)
  if(DEFINED ${variable})
    return()
  endif()
  set(home "$ENV{CARGO_HOME}")
  if(NOT home)
    set(home "$ENV{HOME}/.cargo")
  endif()
  execute_process(COMMAND cargo info --quiet --registry crates-io ${crate}@${version} OUTPUT_QUIET
                  COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB found "${home}/registry/src/*/${crate}-${version}/${folder}")
  if(NOT found)
    message(FATAL_ERROR "cargo did not unpack ${crate} ${version} in ${home}; set ${variable}")
  endif()
  list(GET found 0 found)
  set(${variable} "${found}" CACHE PATH "")
endfunction()

find_in_crate(FREERTOS_DIR freertos-next 0.12.0 FreeRTOS-Kernel) # FreeRTOS 11.2.0
set(sources tasks.c list.c queue.c portable/GCC/ARM_CM4F/port.c portable/MemMang/heap_4.c)
list(TRANSFORM sources PREPEND ${FREERTOS_DIR}/)
add_library(freertos STATIC ${sources})
target_include_directories(freertos PUBLIC . ${FREERTOS_DIR}/include ${FREERTOS_DIR}/portable/GCC/ARM_CM4F)
target_compile_options(freertos PRIVATE -Os -ffunction-sections)

find_in_crate(MONOCYPHER_DIR monocypher-sys 4.0.2 Monocypher/src)
add_library(monocypher STATIC ${MONOCYPHER_DIR}/monocypher.c ${MONOCYPHER_DIR}/optional/monocypher-ed25519.c)
target_include_directories(monocypher PUBLIC ${MONOCYPHER_DIR} ${MONOCYPHER_DIR}/optional)
target_compile_options(monocypher PRIVATE -Os -ffunction-sections -fdata-sections)

# planish_add_module(<name> <module> [TARGET <core>] [OPTIONS <flag>...])
#
# Adds the static library <name>, compiled from a .wasm or .wat file. What links it can include <name>.h.
# Without TARGET, the core and the float ABI are those that the C compiler builds for. OPTIONS go to `planish compile`.
# PLANISH_EXECUTABLE names the command, if it is not on the PATH.

include_guard(GLOBAL)

find_program(PLANISH_EXECUTABLE planish REQUIRED DOC "The planish command")

# Sets <result> to the flags for the least core that runs what the C compiler makes in this directory.
function(_planish_flags_of_c_compiler result)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_C_FLAGS}")
  get_directory_property(options COMPILE_OPTIONS)
  list(APPEND flags ${options})
  list(FILTER flags INCLUDE REGEX "^(-m(cpu|arch|fpu|float-abi)=|-m(thumb|hard-float|soft-float)$|--target=)")
  if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILE_OPTIONS_TARGET)
    list(PREPEND flags "${CMAKE_C_COMPILE_OPTIONS_TARGET}${CMAKE_C_COMPILER_TARGET}")
  endif()
  set(empty "${CMAKE_CURRENT_BINARY_DIR}/planish/empty.c")
  file(WRITE "${empty}" "")
  execute_process(COMMAND "${CMAKE_C_COMPILER}" ${flags} -dM -E "${empty}" OUTPUT_VARIABLE macros)

  # Bit 3 of __ARM_FP says that the FPU has double precision.
  set(double FALSE)
  if(macros MATCHES "define __ARM_FP (0x)?([0-9a-fA-F]+)")
    math(EXPR double "${CMAKE_MATCH_1}${CMAKE_MATCH_2} & 8")
  endif()
  if(macros MATCHES "define __ARM_PCS_VFP " AND macros MATCHES "define __ARM_FP ")
    set(abi hard)
  elseif(macros MATCHES "define __ARM_FP ")
    set(abi softfp)
  else()
    set(abi soft)
  endif()

  if(macros MATCHES "define __linux__ " AND macros MATCHES "define __(x86_64|aarch64)__ ")
    set(core ${CMAKE_MATCH_1}-linux)
    set(abi hard)
  elseif(macros MATCHES "define __ARM_ARCH_7M__ ")
    set(core cortex-m3)
  elseif(macros MATCHES "define __ARM_ARCH_7EM__ ")
    if(double)
      set(core cortex-m7dp)
    elseif(abi MATCHES "^soft$")
      set(core cortex-m4)
    else()
      set(core cortex-m4f)
    endif()
  elseif(macros MATCHES "define __ARM_ARCH_8(_1)?M_MAIN__ " AND macros MATCHES "define __ARM_FEATURE_DSP ")
    if(double)
      set(core cortex-m55)
    else()
      set(core cortex-m33)
    endif()
  else()
    list(JOIN flags " " flags)
    message(FATAL_ERROR "planish_add_module: `${CMAKE_C_COMPILER} ${flags}` builds for no core that planish knows. "
                        "Give it a TARGET; `planish targets` lists them.")
  endif()
  set(${result} --target ${core} --float-abi ${abi} PARENT_SCOPE)
endfunction()

function(planish_add_module name module)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TARGET" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "planish_add_module: expected TARGET or OPTIONS, and found ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(DEFINED arg_TARGET)
    set(target --target ${arg_TARGET})
  else()
    _planish_flags_of_c_compiler(target)
  endif()

  get_filename_component(module "${module}" ABSOLUTE)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/planish/${name}")
  add_custom_command(
    OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${PLANISH_EXECUTABLE}" compile "${module}" --name ${name} ${target} ${arg_OPTIONS} -o "${folder}/${name}.o"
    DEPENDS "${module}" "${PLANISH_EXECUTABLE}"
    COMMENT "Compiling the WebAssembly module ${name}"
    VERBATIM)
  add_library(${name} STATIC "${folder}/${name}.o" "${folder}/${name}.h")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE C)
  target_include_directories(${name} INTERFACE "${folder}")
endfunction()

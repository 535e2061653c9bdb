# planish_add_module(<name> <module> [TARGET <core>] [PROFILE <file>] [OPTIONS <flag>...])
#
# Adds the static library <name>, compiled from a .wasm or .wat file. What links it can include <name>.h.
# Without TARGET, the core and the float ABI are those that the C compiler builds for, or else the C++ compiler.
# PROFILE is the file for --use-profile.
# OPTIONS go to `planish compile`. PLANISH_EXECUTABLE names the command, if it is not on the PATH.

include_guard(GLOBAL)

find_program(PLANISH_EXECUTABLE planish REQUIRED DOC "The planish command")

# Sets <result> to the language whose compiler speaks for the project.
function(_planish_language result)
  foreach(language IN ITEMS C CXX)
    if(CMAKE_${language}_COMPILER_LOADED)
      set(${result} ${language} PARENT_SCOPE)
      return()
    endif()
  endforeach()
  message(FATAL_ERROR "planish_add_module: the project enables neither C nor CXX")
endfunction()

# Sets <result> to the flags for the least core that runs what the compiler of <language> makes in this directory.
function(_planish_flags_of_compiler language result)
  # With CC="ccache gcc", CMake takes ccache for the compiler, and keeps the other words apart.
  separate_arguments(compiler NATIVE_COMMAND "${CMAKE_${language}_COMPILER_ARG1}")
  list(PREPEND compiler "${CMAKE_${language}_COMPILER}")
  if(CMAKE_${language}_COMPILER_TARGET AND CMAKE_${language}_COMPILE_OPTIONS_TARGET)
    list(APPEND compiler "${CMAKE_${language}_COMPILE_OPTIONS_TARGET}${CMAKE_${language}_COMPILER_TARGET}")
  endif()

  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  separate_arguments(flags NATIVE_COMMAND "${CMAKE_${language}_FLAGS} ${CMAKE_${language}_FLAGS_${type}}")
  get_directory_property(options COMPILE_OPTIONS)
  # A generator expression may span several elements, and has no value yet.
  string(GENEX_STRIP "${options}" options)
  foreach(option IN LISTS options)
    if(option MATCHES "^SHELL:(.*)")
      separate_arguments(option UNIX_COMMAND "${CMAKE_MATCH_1}")
    endif()
    list(APPEND flags ${option})
  endforeach()
  string(REGEX REPLACE "(^|;)-target;" "\\1--target=" flags "${flags}")
  list(FILTER flags INCLUDE REGEX
       "^(-m(cpu|arch|fpu|float-abi|abi)=|-m(thumb|(hard|soft)-float|(big|little)-endian|x?32|64)$|--target=|@)")

  string(TOLOWER "empty.${language}" empty)
  set(empty "${CMAKE_CURRENT_BINARY_DIR}/planish/${empty}")
  file(WRITE "${empty}" "")
  execute_process(COMMAND ${compiler} ${flags} -dM -E "${empty}" OUTPUT_VARIABLE macros)

  # Bit 3 of __ARM_FP says that the FPU has double precision.
  set(double FALSE)
  if(macros MATCHES "define __ARM_FP (0x)?([0-9a-fA-F]+)")
    math(EXPR double "${CMAKE_MATCH_1}${CMAKE_MATCH_2} & 8")
  endif()
  if(macros MATCHES "define __ARM_PCS_VFP ")
    set(abi hard)
  elseif(macros MATCHES "define __ARM_FP ")
    set(abi softfp)
  else()
    set(abi soft)
  endif()

  set(core "")
  if(macros MATCHES "define __(ARMEB|AARCH64EB)__ " OR (abi MATCHES "^hard$" AND NOT macros MATCHES "define __ARM_FP "))
    # No target is big-endian, or passes floats in the registers of an FPU that it lacks.
  elseif(macros MATCHES "define __linux__ " AND macros MATCHES "define __LP64__ "
         AND macros MATCHES "define __(x86_64|aarch64)__ ")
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
  elseif(macros MATCHES "define __ARM_ARCH_8(_1)?M_MAIN__ ")
    # gcc shows Armv8.1-M only by its vector extension.
    if(NOT macros MATCHES "define __ARM_FEATURE_DSP ")
      set(core cortex-m33-nodsp)
    elseif(double AND macros MATCHES "define __ARM_(ARCH_8_1M_MAIN__|FEATURE_MVE) ")
      set(core cortex-m55)
    else()
      set(core cortex-m33)
    endif()
  endif()
  if(NOT core)
    string(JOIN " " command ${compiler} ${flags})
    message(FATAL_ERROR "planish_add_module: `${command}` builds for no core that planish knows. "
                        "Give it a TARGET; `planish targets` lists them.")
  endif()
  set(${result} --target ${core} --float-abi ${abi} PARENT_SCOPE)
endfunction()

function(planish_add_module name module)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TARGET;PROFILE" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "planish_add_module: expected TARGET, PROFILE or OPTIONS, and found ${arg_UNPARSED_ARGUMENTS}")
  endif()
  _planish_language(language)
  if(DEFINED arg_TARGET)
    set(target --target ${arg_TARGET})
  else()
    _planish_flags_of_compiler(${language} target)
  endif()

  get_filename_component(module "${module}" ABSOLUTE)
  set(inputs "${module}")
  if(DEFINED arg_PROFILE)
    get_filename_component(profile "${arg_PROFILE}" ABSOLUTE)
    list(APPEND inputs "${profile}")
    list(APPEND arg_OPTIONS --use-profile "${profile}")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/planish/${name}")
  add_custom_command(
    OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${PLANISH_EXECUTABLE}" compile "${module}" --name ${name} ${target} ${arg_OPTIONS} -o "${folder}/${name}.o"
    DEPENDS ${inputs} "${PLANISH_EXECUTABLE}"
    COMMENT "Compiling the WebAssembly module ${name}"
    VERBATIM)
  add_library(${name} STATIC "${folder}/${name}.o" "${folder}/${name}.h")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${name} INTERFACE "${folder}")
endfunction()

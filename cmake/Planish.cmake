# planish_add_module(<name> <module> [TARGET <core>] [PROFILE <file>] [OPTIONS <flag>...])
#
# Adds the static library <name>, compiled from a .wasm or .wat file. What links it can include <name>.h.
# Without TARGET, the core and the float ABI are those that the C compiler builds for, or else the C++ compiler.
# PROFILE is the file for --use-profile.
# OPTIONS go to `planish compile`. PLANISH_EXECUTABLE names the command, if it is not on the PATH.
#
# planish_add_host(<name> <description> [TARGET <core>] [OPTIONS <flag>...])
#
# Likewise adds the loader of a firmware that loads images. OPTIONS go to `planish host`.
#
# planish_add_image(<name> <module> [HOST <host>] [KEY <file>] [TARGET <core>] [PROFILE <file>] [OPTIONS <flag>...])
#
# Adds the target <name>, which makes <name>.pli in the current binary directory, signed with KEY.
# HOST is a description, or a name from planish_add_host. The image then takes its core and the flags that it insists on.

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
       "^(-m(cpu|arch|fpu|float-abi|abi)=|-m(thumb|(no-)?unaligned-access|(hard|soft)-float|(big|little)-endian|x?32|64)$|--target=|@)")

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
  elseif(macros MATCHES "define __riscv_xlen 32\n")
    if(NOT macros MATCHES "define __riscv_div " OR NOT macros MATCHES "define __riscv_compressed "
       OR macros MATCHES "define __riscv_(32e|abi_rve|float_abi_double) ")
      # Every target has the M and C extensions and all 32 registers, and none passes doubles in float registers.
    elseif(macros MATCHES "define __riscv_float_abi_single ")
      set(core rv32imafc)
      set(abi hard)
    elseif(macros MATCHES "define __riscv_flen " AND macros MATCHES "define __riscv_atomic ")
      set(core rv32imafc)
      set(abi softfp)
    elseif(macros MATCHES "define __riscv_atomic ")
      set(core rv32imac)
    else()
      set(core rv32imc)
    endif()
  elseif(macros MATCHES "define __ARM_ARCH_6S?M__ ")
    set(core cortex-m0)
  elseif(macros MATCHES "define __ARM_ARCH_8M_BASE__ ")
    set(core cortex-m23)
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
  set(strict "")
  if(core MATCHES "^cortex-" AND NOT macros MATCHES "define __ARM_FEATURE_UNALIGNED ")
    set(strict --strict-align)
  endif()
  set(${result} --target ${core} --float-abi ${abi} ${strict} PARENT_SCOPE)
endfunction()

# Sets <result> to the flags for <core>, or for the compiler's core if that is empty.
function(_planish_target_flags core result)
  if(core STREQUAL "")
    _planish_language(language)
    _planish_flags_of_compiler(${language} flags)
  else()
    set(flags --target ${core})
  endif()
  set(${result} ${flags} PARENT_SCOPE)
endfunction()

# If there is a <file>, adds it to the caller's `inputs`, and after <flag> to its `flags`.
function(_planish_add_input flag file)
  if(NOT file STREQUAL "")
    get_filename_component(file "${file}" ABSOLUTE)
    set(inputs ${inputs} "${file}" PARENT_SCOPE)
    set(flags ${flags} ${flag} "${file}" PARENT_SCOPE)
  endif()
endfunction()

# Adds a library of the object and the header that planish writes when given the caller's `flags`.
function(_planish_add_library name comment)
  _planish_language(language)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/planish/${name}")
  add_custom_command(
    OUTPUT "${folder}/${name}.o" "${folder}/${name}.h"
    COMMAND "${CMAKE_COMMAND}" -E make_directory "${folder}"
    COMMAND "${PLANISH_EXECUTABLE}" ${flags} --name ${name} -o "${folder}/${name}.o"
    DEPENDS ${inputs} "${PLANISH_EXECUTABLE}"
    COMMENT "${comment}"
    VERBATIM)
  add_library(${name} STATIC "${folder}/${name}.o" "${folder}/${name}.h")
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  target_include_directories(${name} INTERFACE "${folder}")
endfunction()

function(planish_add_module name module)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TARGET;PROFILE" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "planish_add_module: expected TARGET, PROFILE or OPTIONS, and found ${arg_UNPARSED_ARGUMENTS}")
  endif()
  _planish_target_flags("${arg_TARGET}" target)
  get_filename_component(inputs "${module}" ABSOLUTE)
  set(flags compile "${inputs}" ${target} ${arg_OPTIONS})
  _planish_add_input(--use-profile "${arg_PROFILE}")
  _planish_add_library(${name} "Compiling the WebAssembly module ${name}")
endfunction()

function(planish_add_host name description)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "TARGET" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "planish_add_host: expected TARGET or OPTIONS, and found ${arg_UNPARSED_ARGUMENTS}")
  endif()
  _planish_target_flags("${arg_TARGET}" target)
  get_filename_component(inputs "${description}" ABSOLUTE)
  set(flags host "${inputs}" ${target} ${arg_OPTIONS})
  _planish_add_library(${name} "Making the loader ${name}")

  # What its images take from it. The other options, such as --float-abi, describe the core.
  set(demand "^--(fuel|fixed-r9|suspend|strict-align)$")
  set(demands ${target} ${arg_OPTIONS})
  list(FILTER demands INCLUDE REGEX "${demand}")
  list(APPEND target ${arg_OPTIONS})
  list(FILTER target EXCLUDE REGEX "${demand}|^--wasi$")
  set_target_properties(${name} PROPERTIES PLANISH_DESCRIPTION "${inputs}" PLANISH_CORE "${target}"
                                           PLANISH_DEMANDS "${demands}")
endfunction()

function(planish_add_image name module)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "HOST;KEY;TARGET;PROFILE" "OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "planish_add_image: expected HOST, KEY, TARGET, PROFILE or OPTIONS, "
                        "and found ${arg_UNPARSED_ARGUMENTS}")
  endif()
  # KEY ${UNSET} must not give an image with no signature.
  foreach(keyword IN ITEMS HOST KEY)
    if(keyword IN_LIST ARGN AND "${arg_${keyword}}" STREQUAL "")
      message(FATAL_ERROR "planish_add_image: ${keyword} has no value")
    endif()
  endforeach()

  set(description "${arg_HOST}")
  set(demands "")
  if(TARGET "${arg_HOST}")
    get_property(description TARGET ${arg_HOST} PROPERTY PLANISH_DESCRIPTION)
    get_property(demands TARGET ${arg_HOST} PROPERTY PLANISH_DEMANDS)
    get_property(target TARGET ${arg_HOST} PROPERTY PLANISH_CORE)
    if(NOT description)
      message(FATAL_ERROR "planish_add_image: the target ${arg_HOST} is not from planish_add_host")
    endif()
  endif()
  if(DEFINED arg_TARGET OR NOT TARGET "${arg_HOST}")
    _planish_target_flags("${arg_TARGET}" target)
  endif()

  get_filename_component(inputs "${module}" ABSOLUTE)
  set(flags compile "${inputs}" --emit image ${target} ${arg_OPTIONS})
  foreach(demand IN LISTS demands)
    if(NOT "${flags}" MATCHES "(^|;)${demand}(=|;|$)")
      list(APPEND flags ${demand})
    endif()
  endforeach()
  _planish_add_input(--host "${description}")
  _planish_add_input(--sign "${arg_KEY}")
  _planish_add_input(--use-profile "${arg_PROFILE}")
  set(image "${CMAKE_CURRENT_BINARY_DIR}/${name}.pli")
  add_custom_command(
    OUTPUT "${image}"
    COMMAND "${PLANISH_EXECUTABLE}" ${flags} -o "${image}"
    DEPENDS ${inputs} "${PLANISH_EXECUTABLE}"
    COMMENT "Compiling the image ${name}"
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS "${image}")
  if(TARGET "${arg_HOST}")
    # The description may be generated, and two targets must not do that at once.
    add_dependencies(${name} ${arg_HOST})
  endif()
endfunction()

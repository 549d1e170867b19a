# Defines heapwire_sodium: libsodium's ChaCha20-Poly1305 as a static library, for tls_cipher.c. Its property _archives
# has the file. The target is empty on Arm, for which libsodium has no vector code, with MSVC, and without libsodium.
# The link is the same then, and only slower.
add_library(heapwire_sodium INTERFACE)
set_property(TARGET heapwire_sodium PROPERTY _archives "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$" OR MSVC)
  return()
endif()

if(HEAPWIRE_SODIUM_SOURCE)
  set(top ${HEAPWIRE_SODIUM_SOURCE}/src/libsodium)
  if(NOT EXISTS ${top}/sodium/runtime.c)
    message(FATAL_ERROR "HEAPWIRE_SODIUM_SOURCE is not libsodium's source folder: there is no ${top}/sodium/runtime.c")
  endif()
  file(GLOB_RECURSE cipher ${top}/crypto_aead/chacha20poly1305/*.c ${top}/crypto_onetimeauth/poly1305/*.c
       ${top}/crypto_stream/chacha20/*.c ${top}/crypto_verify/*.c)
  add_library(heapwire_sodium_cipher STATIC ${cipher} ${top}/sodium/runtime.c)
  set_target_properties(heapwire_sodium_cipher PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                                                          EXPORT_COMPILE_COMMANDS OFF)
  target_include_directories(heapwire_sodium_cipher PRIVATE ${top}/include/sodium)
  target_compile_options(heapwire_sodium_cipher PRIVATE -w -g0 -O2 -fno-strict-aliasing -fno-strict-overflow)
  # What its configure script finds on x86-64. The code asks the processor before it uses any of it. GCC for Windows
  # does not align the stack for AVX2.
  target_compile_definitions(heapwire_sodium_cipher PRIVATE
    CONFIGURED=1 SODIUM_STATIC NDEBUG NATIVE_LITTLE_ENDIAN HAVE_AMD64_ASM HAVE_AVX_ASM HAVE_CPUID HAVE_TI_MODE
    HAVE_EMMINTRIN_H HAVE_PMMINTRIN_H HAVE_TMMINTRIN_H HAVE_SMMINTRIN_H HAVE_AVXINTRIN_H
    $<$<NOT:$<BOOL:${WIN32}>>:HAVE_AVX2INTRIN_H>)
  set(library heapwire_sodium_cipher)
  set(archive $<TARGET_FILE:heapwire_sodium_cipher>)
  set(headers ${top}/include)
else()
  find_library(HEAPWIRE_SODIUM_ARCHIVE NAMES libsodium.a)
  find_path(HEAPWIRE_SODIUM_HEADERS sodium/crypto_aead_chacha20poly1305.h)
  if(NOT HEAPWIRE_SODIUM_ARCHIVE OR NOT HEAPWIRE_SODIUM_HEADERS)
    message(STATUS "There is no static libsodium, so the agent will take four times as long to encrypt")
    return()
  endif()
  set(library ${HEAPWIRE_SODIUM_ARCHIVE})
  set(archive ${library})
  set(headers ${HEAPWIRE_SODIUM_HEADERS})
endif()
target_link_libraries(heapwire_sodium INTERFACE ${library})
target_include_directories(heapwire_sodium SYSTEM INTERFACE ${headers})
target_compile_definitions(heapwire_sodium INTERFACE HEAPWIRE_HAS_SODIUM SODIUM_STATIC)
set_property(TARGET heapwire_sodium PROPERTY _archives ${archive})

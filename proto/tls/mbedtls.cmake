# Defines heapwire_mbedtls: mbedTLS as a static library for the target, which gets its memory from tls_calloc(), and
# needs nothing of the C library but its string functions. Its property _archives has the files, for a link by hand.
if(HEAPWIRE_MBEDTLS_SOURCE)
  if(NOT EXISTS ${HEAPWIRE_MBEDTLS_SOURCE}/library/ssl_cli.c)
    message(FATAL_ERROR "HEAPWIRE_MBEDTLS_SOURCE is not the source folder of mbedTLS 2.28: it has no library/ssl_cli.c")
  endif()
  set(modules bignum chacha20 chachapoly cipher cipher_wrap constant_time ecdh ecp ecp_curves hmac_drbg md platform_util
              poly1305 sha256 ssl_ciphersuites ssl_cli ssl_msg ssl_tls)
  list(TRANSFORM modules REPLACE ".+" "${HEAPWIRE_MBEDTLS_SOURCE}/library/\\0.c")
  add_library(heapwire_mbedtls STATIC ${modules})
  set_target_properties(heapwire_mbedtls PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                                                    EXPORT_COMPILE_COMMANDS OFF)
  set_property(TARGET heapwire_mbedtls PROPERTY _archives $<TARGET_FILE:heapwire_mbedtls>)
  target_compile_definitions(heapwire_mbedtls
                             PUBLIC "MBEDTLS_CONFIG_FILE=\"${CMAKE_CURRENT_LIST_DIR}/mbedtls_config.h\"")
  target_include_directories(heapwire_mbedtls SYSTEM PUBLIC ${HEAPWIRE_MBEDTLS_SOURCE}/include)
  if(NOT MSVC)
    target_compile_options(heapwire_mbedtls PRIVATE -w -g0 -O1)
    # Every byte passes through these two. GCC's vectorizer makes them a fifth slower.
    list(FILTER modules INCLUDE REGEX "/(chacha20|poly1305)[.]c$")
    set_source_files_properties(${modules} PROPERTIES COMPILE_OPTIONS "-O3;-fno-tree-vectorize")
  endif()
  return()
endif()

# A distribution's library has every feature, so its calls of the C library are renamed in a copy. Those that do nothing
# serve to share a context between threads and to date a session. Those that trap serve to read certificates and keys,
# to gather entropy and to run self-tests, none of which a client with a pre-shared key asks for.
set(doing_nothing pthread_mutex_destroy pthread_mutex_init pthread_mutex_lock pthread_mutex_unlock time)
set(trapping __printf_chk __snprintf_chk __sysv_signal __vsnprintf_chk alarm closedir fclose ferror fgets fopen fread
             fseek ftell fwrite gettimeofday gmtime_r opendir printf putchar puts rand readdir remove rename setbuf
             signal snprintf stat syscall vsnprintf)
set(names "calloc tls_calloc\nfree tls_free\n")
set(code "")
foreach(call ${doing_nothing} ${trapping})
  string(APPEND names "${call} tls_no_${call}\n")
  if(call IN_LIST trapping)
    string(APPEND code "void tls_no_${call}(void) { __builtin_trap(); }\n")
  else()
    string(APPEND code "long tls_no_${call}(void) { return 0; }\n")
  endif()
endforeach()
file(CONFIGURE OUTPUT renamed_calls.txt CONTENT "${names}")
file(CONFIGURE OUTPUT renamed_calls.c CONTENT "${code}")

find_path(HEAPWIRE_MBEDTLS_HEADERS mbedtls/ssl.h)
set(archives "")
foreach(part tls x509 crypto)
  string(TOUPPER HEAPWIRE_MBED${part}_ARCHIVE original)
  find_library(${original} NAMES libmbed${part}.a)
  if(NOT ${original} OR NOT HEAPWIRE_MBEDTLS_HEADERS)
    message(FATAL_ERROR "There is no static mbedTLS library for ${CMAKE_SYSTEM_NAME} ${CMAKE_SYSTEM_PROCESSOR}. "
                        "Install one, or add -DHEAPWIRE_MBEDTLS_SOURCE=FOLDER to compile it from its source. On Debian "
                        "and Ubuntu, tools/setup/cross.sh gets that source and builds a kit.")
  endif()
  set(copy ${CMAKE_CURRENT_BINARY_DIR}/libmbed${part}.a)
  add_custom_command(
    OUTPUT ${copy}
    COMMAND ${CMAKE_OBJCOPY} --redefine-syms=renamed_calls.txt ${${original}} ${copy}
    DEPENDS ${${original}} ${CMAKE_CURRENT_BINARY_DIR}/renamed_calls.txt
    VERBATIM)
  list(APPEND archives ${copy})
endforeach()

add_library(heapwire_mbedtls_calls STATIC ${CMAKE_CURRENT_BINARY_DIR}/renamed_calls.c ${archives})
set_target_properties(heapwire_mbedtls_calls PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                                                        EXPORT_COMPILE_COMMANDS OFF)
add_library(heapwire_mbedtls INTERFACE)
add_dependencies(heapwire_mbedtls heapwire_mbedtls_calls)
target_link_libraries(heapwire_mbedtls INTERFACE ${archives} heapwire_mbedtls_calls)
target_include_directories(heapwire_mbedtls SYSTEM INTERFACE ${HEAPWIRE_MBEDTLS_HEADERS})
set_property(TARGET heapwire_mbedtls PROPERTY _archives ${archives} $<TARGET_FILE:heapwire_mbedtls_calls>)

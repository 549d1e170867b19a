pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv)

add_subdirectory(base)
add_subdirectory(store)
add_subdirectory(symbols)
add_subdirectory(query)
add_subdirectory(sql)
add_subdirectory(ingest)
add_subdirectory(net)

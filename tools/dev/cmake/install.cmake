# What `cmake --install` lays out. No installed file names the prefix, so it can be moved. The folders are fixed, and
# not GNUInstallDirs', because the command looks for its agent in ../lib.
include(CMakePackageConfigHelpers)

set(package_dir ${PROJECT_BINARY_DIR}/package)
foreach(name heapwire.pc heapwire-pix.pc heapwire-config.cmake)
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${name}.in ${package_dir}/${name} @ONLY)
endforeach()
write_basic_package_version_file(${package_dir}/heapwire-config-version.cmake COMPATIBILITY SameMajorVersion)

if(WIN32)
  install(TARGETS heapwire_agent RUNTIME DESTINATION bin ARCHIVE DESTINATION lib)
  install(PROGRAMS $<TARGET_FILE:heapwire_pix_runtime> DESTINATION pix)
else()
  install(TARGETS heapwire_agent heapwire_agent_static LIBRARY DESTINATION lib ARCHIVE DESTINATION lib)
  install(FILES ${package_dir}/heapwire.pc ${package_dir}/heapwire-pix.pc DESTINATION lib/pkgconfig)
endif()
install(TARGETS heapwire-run RUNTIME DESTINATION bin)
install(FILES agent/include/heapwire.h DESTINATION include)
# In a folder of its own, so that it stands in for Microsoft's header only where a build asks for it.
install(FILES agent/include/pix/pix3.h DESTINATION include/heapwire/pix)
install(FILES ${package_dir}/heapwire-config.cmake ${package_dir}/heapwire-config-version.cmake
        DESTINATION lib/cmake/heapwire)
install(FILES proto/heapwire.proto DESTINATION share/heapwire)
install(FILES CHANGELOG.md CONTRIBUTING.md LICENSE README.md DESTINATION share/doc/heapwire)
install(DIRECTORY docs DESTINATION share/doc/heapwire)

if(NOT HEAPWIRE_AGENT_ONLY)
  install(TARGETS server_sql_extension LIBRARY DESTINATION lib)
  install(TARGETS heapwire RUNTIME DESTINATION bin)
  install(PROGRAMS tools/examples/fetch_tree.py DESTINATION share/heapwire/examples)
  install(FILES tools/dev/packaging/heapwire.service DESTINATION share/systemd/user)
endif()

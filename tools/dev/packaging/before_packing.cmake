# CPack reads this before it makes each kind of package.
if(CPACK_HEAPWIRE_MISSING_NOTICES)
  message(FATAL_ERROR "A package must carry these missing licence notices: ${CPACK_HEAPWIRE_MISSING_NOTICES}")
endif()

if(CPACK_GENERATOR STREQUAL DEB)
  set(CPACK_INSTALLED_DIRECTORIES ${CPACK_HEAPWIRE_EXTRAS} usr)
else()
  set(CPACK_INSTALLED_DIRECTORIES ${CPACK_HEAPWIRE_EXTRAS} .)
endif()

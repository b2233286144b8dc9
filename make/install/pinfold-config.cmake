# Defines pinfold::pinfold, the shared library, and pinfold::static.
if(TARGET pinfold::pinfold)
  return()
endif()

get_filename_component(_pinfold_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." REALPATH)

add_library(pinfold::pinfold SHARED IMPORTED)
set_target_properties(pinfold::pinfold PROPERTIES
  IMPORTED_LOCATION "${_pinfold_prefix}/lib/@SONAME@"
  IMPORTED_SONAME "@SONAME@"
  INTERFACE_INCLUDE_DIRECTORIES "${_pinfold_prefix}/include")

add_library(pinfold::static STATIC IMPORTED)
set_target_properties(pinfold::static PROPERTIES
  IMPORTED_LOCATION "${_pinfold_prefix}/lib/libpinfold.a"
  INTERFACE_INCLUDE_DIRECTORIES "${_pinfold_prefix}/include")
target_link_libraries(pinfold::static INTERFACE @SYSTEM_LIBS@)

unset(_pinfold_prefix)

# find_package(allhands) defines allhands::allhands, the shared library. The components `static` and `fortran` add
# allhands::static and allhands::fortran, which are also defined whenever they can be.

get_filename_component(_allhands_lib "${CMAKE_CURRENT_LIST_DIR}/../.." REALPATH)
get_filename_component(_allhands "${_allhands_lib}/@LIBDIR_TO_PREFIX@" REALPATH)

if(NOT TARGET allhands::allhands)
  add_library(allhands::allhands SHARED IMPORTED)
  set_target_properties(allhands::allhands PROPERTIES
    IMPORTED_LOCATION "${_allhands_lib}/liballhands.so.1"
    IMPORTED_SONAME liballhands.so.1
    INTERFACE_INCLUDE_DIRECTORIES "${_allhands}/include")

  find_library(allhands_HWLOC NAMES hwloc libhwloc.so.15)
  if(allhands_HWLOC)
    add_library(allhands::static STATIC IMPORTED)
    set_target_properties(allhands::static PROPERTIES
      IMPORTED_LOCATION "${_allhands_lib}/liballhands.a"
      INTERFACE_INCLUDE_DIRECTORIES "${_allhands}/include"
      INTERFACE_LINK_LIBRARIES "${allhands_HWLOC};pthread;dl;rt;m")
  endif()

  if(EXISTS "${_allhands_lib}/liballhands_fortran.a")
    add_library(allhands::fortran STATIC IMPORTED)
    set_target_properties(allhands::fortran PROPERTIES
      IMPORTED_LOCATION "${_allhands_lib}/liballhands_fortran.a"
      INTERFACE_INCLUDE_DIRECTORIES "${_allhands}/include/allhands"
      INTERFACE_LINK_LIBRARIES allhands::allhands)
  endif()
endif()

foreach(_allhands_component IN LISTS allhands_FIND_COMPONENTS)
  string(TOLOWER "allhands::${_allhands_component}" _allhands_target)
  if(TARGET ${_allhands_target})
    set(allhands_${_allhands_component}_FOUND TRUE)
  elseif(allhands_FIND_REQUIRED_${_allhands_component})
    set(allhands_FOUND FALSE)
    set(allhands_NOT_FOUND_MESSAGE
      "There is no component ${_allhands_component}. `static` needs hwloc, and `fortran` needs `make install FC=...`.")
  endif()
endforeach()
unset(_allhands)
unset(_allhands_lib)
unset(_allhands_target)

# find_package(spargo) defines
#   spargo::spargo          the shared library
#   spargo::static          the static one
#   spargo_FORTRAN_MODULE   the source of the Fortran module, to compile with your program
#   spargo_FORTRAN_MPI      the C half of its spargo_ranks_from_mpi, likewise

get_filename_component(_spargo_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
set(spargo_FORTRAN_MODULE "${_spargo_prefix}/share/spargo/spargo.f90")
set(spargo_FORTRAN_MPI "${_spargo_prefix}/share/spargo/spargo_mpi.c")

if(NOT TARGET spargo::spargo)
    add_library(spargo::spargo SHARED IMPORTED)
    set_target_properties(spargo::spargo PROPERTIES
        IMPORTED_LOCATION "${_spargo_prefix}/lib/libspargo.so.@ABI@"
        IMPORTED_SONAME "libspargo.so.@ABI@"
        INTERFACE_INCLUDE_DIRECTORIES "${_spargo_prefix}/include")

    add_library(spargo::static STATIC IMPORTED)
    set_target_properties(spargo::static PROPERTIES
        IMPORTED_LOCATION "${_spargo_prefix}/lib/libspargo.a"
        INTERFACE_INCLUDE_DIRECTORIES "${_spargo_prefix}/include"
        INTERFACE_LINK_LIBRARIES "pthread;dl;m;rt;util")
endif()
unset(_spargo_prefix)

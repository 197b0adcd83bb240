include("${CMAKE_CURRENT_LIST_DIR}/scabbard.cmake")

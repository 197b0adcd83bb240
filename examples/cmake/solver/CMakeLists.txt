add_library(field STATIC field.cu)
set_target_properties(field PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(solver SHARED solver.cu)
target_link_libraries(solver PRIVATE field)

cmake_minimum_required(VERSION 3.20)
project(recurra VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A CPU inference engine for recurrent networks")

string(COMPARE EQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" top_level)

option(RECURRA_INSTALL "Install the library, its headers and its package files" ${top_level})
option(RECURRA_OPENMP "Use OpenMP, if the compiler has it" ON)
option(RECURRA_PYTHON "Build the Python extension" OFF)
option(RECURRA_TESTS "Build the C++ tests" OFF)
option(RECURRA_WERROR "Treat compiler warnings as errors" OFF)

if(top_level AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

# The suffix finds the cmeel-eigen build requirement.
find_package(Eigen3 REQUIRED NO_MODULE PATH_SUFFIXES cmeel.prefix/share/eigen3/cmake)

# The settings of every target that is built from this project's sources.
function(recurra_configure target)
  target_compile_features(${target} PRIVATE cxx_std_17)
  target_include_directories(${target} PRIVATE ${recurra_SOURCE_DIR}/cpp/src
                                               ${recurra_SOURCE_DIR}/cpp/include)
  target_compile_options(${target} PRIVATE -Wall -Wextra $<$<BOOL:${RECURRA_WERROR}>:-Werror>)
  # A host's flags must neither drop the checks for NaN nor change how weights are rounded.
  target_compile_options(${target} PRIVATE -fno-fast-math -ffp-contract=off)
  # Pairing the fields of a struct into vectors stalls on the stores that have just written them.
  target_compile_options(${target} PRIVATE -fno-tree-slp-vectorize)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
endfunction()

file(GLOB sources CONFIGURE_DEPENDS cpp/src/graph/*.cpp cpp/src/format/*.cpp cpp/src/plan/*.cpp
                                    cpp/src/runtime/*.cpp cpp/src/c/*.cpp)
add_library(recurra ${sources} cpp/src/kernels/dispatch.cpp)
add_library(recurra::recurra ALIAS recurra)
# These run once per model and do little work, so their size counts more than their speed.
set(cold_sources ${sources})
list(FILTER cold_sources INCLUDE REGEX "/cpp/src/(graph|format|plan)/[a-z_]+\\.cpp$")
list(FILTER cold_sources EXCLUDE REGEX "/(checksum|narrow|packing|tensor)\\.cpp$")
set_source_files_properties(${cold_sources} PROPERTIES
                            COMPILE_OPTIONS $<$<CONFIG:Release>:-Os>)
recurra_configure(recurra)
target_compile_features(recurra PUBLIC cxx_std_17)
target_compile_definitions(recurra PRIVATE RECURRA_VERSION="${PROJECT_VERSION}")
target_include_directories(recurra PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/cpp/include>)
if(BUILD_SHARED_LIBS)
  target_compile_definitions(recurra PUBLIC RECURRA_SHARED)
  set_target_properties(recurra PROPERTIES VERSION ${PROJECT_VERSION}
                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
if(NOT top_level)
  # A host's debug build has the same deadlines. And unless std::isnan and its like are inlined,
  # the linker may replace them with the host's -ffast-math copies.
  target_compile_options(recurra PRIVATE $<$<NOT:$<CONFIG:Release>>:-O2>)
endif()
include(cmake/kernels.cmake)

if(RECURRA_OPENMP)
  find_package(OpenMP COMPONENTS CXX)
endif()
if(RECURRA_OPENMP AND OpenMP_CXX_FOUND)
  target_link_libraries(recurra PRIVATE $<BUILD_INTERFACE:OpenMP::OpenMP_CXX>)
endif()

if(RECURRA_INSTALL)
  include(cmake/install.cmake)
endif()
if(RECURRA_PYTHON)
  include(cmake/python.cmake)
endif()
if(RECURRA_TESTS)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()

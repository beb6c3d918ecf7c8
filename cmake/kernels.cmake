# Compiles the kernel sources once per instruction set. Each copy gets a namespace of its own,
# and so does its Eigen, or the linker would merge their templates and crash older CPUs.

# Adds `table` (float or integer) for `target`. Integer kernels call the float ones of `base`.
function(recurra_add_kernels table target base)
  set(name recurra_${table}_${target})
  add_library(${name} OBJECT ${recurra_SOURCE_DIR}/cpp/src/kernels/${table}_table.cpp)
  recurra_configure(${name})
  target_link_libraries(${name} PRIVATE Eigen3::Eigen)
  target_compile_definitions(${name} PRIVATE
    RECURRA_TARGET=${target} RECURRA_FLOAT_TARGET=${base} Eigen=Eigen_recurra_${target}
    EIGEN_FAST_MATH=0 EIGEN_NO_DEBUG EIGEN_NO_IO EIGEN_MPL2_ONLY)
  # Always optimised, with the same arithmetic, whatever flags the host project brings.
  target_compile_options(${name} PRIVATE -O2 -fno-fast-math -ffp-contract=off -fno-math-errno
                                         -fno-lto -fno-exceptions ${ARGN})
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # The AVX-512 headers of gcc 12 raise the first two falsely.
    target_compile_options(${name} PRIVATE -Wno-uninitialized -Wno-maybe-uninitialized
                                           -Wno-ignored-attributes)
    if(table STREQUAL "integer")
      # Unless each loop gets registers of its own, a tile copies sums around its dot products. And
      # one more cache line in its loop can cost a tenth on a shared core.
      target_compile_options(${name} PRIVATE -fira-region=all -falign-loops=64 -falign-functions=64)
    endif()
  endif()
  target_sources(recurra PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

function(recurra_add_target target)
  recurra_add_kernels(float ${target} ${target} ${ARGN})
  recurra_add_kernels(integer ${target} ${target} ${ARGN})
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # These override a host's -march=native or -mavx2, which would widen every copy.
  set(sse2 -march=x86-64 -mtune=generic -mno-sse3)
  set(avx2 ${sse2} -mavx2 -mfma)
  set(avx512 ${avx2} -mavx512f -mavx512dq -mavx512bw -mavx512vl)
  recurra_add_target(sse2 ${sse2})
  recurra_add_target(avx2 ${avx2})
  recurra_add_target(avx512 ${avx512})
  recurra_add_kernels(integer avx2_vnni avx2 ${avx2} -mavxvnni)
  recurra_add_kernels(integer avx512_vnni avx512 ${avx512} -mavx512vnni)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64|ARM64)$")
  recurra_add_target(neon)
  recurra_add_kernels(integer neon_dot neon -march=armv8.2-a+dotprod)
else()
  recurra_add_target(generic)
endif()

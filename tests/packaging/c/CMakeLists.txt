cmake_minimum_required(VERSION 3.13)
project(user C CXX)
set(CMAKE_CXX_STANDARD 11)
add_compile_options(-pedantic -Wall -Wextra -Werror)

find_package(pinfold 99 QUIET)
if(pinfold_FOUND)
  message(FATAL_ERROR "a request for version 99 was served")
endif()
find_package(pinfold 0.1 REQUIRED)
# Two parts of one project may each ask.
find_package(pinfold REQUIRED)

foreach(language c cpp)
  foreach(library pinfold static)
    add_executable(${language}-${library} user.${language})
    target_link_libraries(${language}-${library} pinfold::${library})
  endforeach()
endforeach()

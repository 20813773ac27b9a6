# Builds two of the examples against an installed Weft, as any project would.
cmake_minimum_required(VERSION 3.13)
project(examples C)

find_package(Weft 0.1 REQUIRED)
find_package(Threads REQUIRED)

add_executable(shop shop.c)
target_link_libraries(shop PRIVATE Weft::weft Threads::Threads)

add_executable(crash crash.c)
target_link_libraries(crash PRIVATE Weft::weft_static)

# cmake -S . -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build && build/eigen
cmake_minimum_required(VERSION 3.16)
project(spargo_with_eigen LANGUAGES CXX)

find_package(spargo 0.2 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)

add_executable(eigen eigen.cpp)
target_compile_features(eigen PRIVATE cxx_std_17)
target_link_libraries(eigen PRIVATE spargo::spargo Eigen3::Eigen) # or spargo::static

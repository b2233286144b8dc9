// Must not compile: the counts would be in CUDA host memory.
#include <pinfold.hpp>

std::shared_ptr<int> counted = std::allocate_shared<int>(pinfold::allocator<int, PINFOLD_CUDA_HOST>());

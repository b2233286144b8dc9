#include <iostream>
#include <pinfold.hpp>
#include <vector>

int main() {
  std::vector<float, pinfold::allocator<float>> samples(1024);
  pinfold_stats stats;
  if (pinfold_get_stats(PINFOLD_ALIGNED, &stats, nullptr) != PINFOLD_OK) return 1;
  std::cout << stats.live_bytes << " bytes live\n";
}

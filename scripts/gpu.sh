#!/bin/sh
# usage: gpu.sh [tests] [sanitizer] [pytorch] [bench]
#
# Runs the CUDA tests and benchmarks on a real GPU. `make gpu` builds them and runs this. For a GPU
# machine without cargo or GHC, `make gpu-bundle` puts it in build/gpu with all that it needs.
# compute-sanitizer, and python3 with PyTorch and CuPy, are used where they are installed.
cd "$(dirname "$0")" || exit
[ -d programs ] || { echo 'run `make gpu`, or the copy of this script that `make gpu-bundle` makes' >&2; exit 2; }
nvidia-smi --query-gpu=name,driver_version --format=csv,noheader || exit
scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
export LD_LIBRARY_PATH="$PWD:$scratch${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" PYTHONUNBUFFERED=1
torch=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])' 2>/dev/null)

tests() {
  ./pinfold doctor && ./run-each.sh env programs/*
}

# Tests ask for what the driver must refuse, so its refusals are no errors.
sanitizer() {
  command -v compute-sanitizer >/dev/null || { echo 'skipped: compute-sanitizer is not on PATH'; return; }
  UNDER_COMPUTE_SANITIZER=1 ./run-each.sh \
    'compute-sanitizer --target-processes all --report-api-errors no --error-exitcode 1' programs/*
}

pytorch() {
  [ "$torch" ] || { echo 'skipped: python3 has no PyTorch'; return; }
  ./run-each.sh python3 with_pytorch.py
}

bench() {
  toolkit=${CUDA_HOME:-/usr/local/cuda}
  if [ "$torch" ] && [ -d "$toolkit/include" ]; then
    c++ -std=c++20 -O2 -w -shared -fPIC torch_peer.cpp -I"$torch/include" -I"$toolkit/include" -L"$torch/lib" \
      -Wl,-rpath,"$torch/lib",--no-as-needed -ltorch_cuda -ltorch_cpu -lc10_cuda -lc10 -o "$scratch/libtorch_peer.so" || return
  else
    echo "skipped PyTorch's allocator: it needs PyTorch, and the CUDA toolkit's headers under CUDA_HOME"
  fi
  benches/drop_in && benches/transfers && benches/host_memory && benches/Pipeline && benches/cudarc && python3 held.py
}

status=0
for part in ${*:-tests sanitizer pytorch bench}; do
  case $part in
    tests | sanitizer | pytorch | bench) echo "== $part"; $part || status=1 ;;
    *) echo "unknown part $part: the parts are tests, sanitizer, pytorch and bench" >&2; exit 2 ;;
  esac
done
exit $status

"""Times each example beside its peer on plain vector, and checks that they give the same results.

usage: race.py EXAMPLES PEERS, the folders of the two sets of programs
"""
import filecmp
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def run(program, arguments):
    """Seconds, peak megabytes and output."""
    start = time.perf_counter()
    done = subprocess.run(["/usr/bin/time", "-f", "%M", program, *arguments], capture_output=True, text=True, check=True)
    return time.perf_counter() - start, int(done.stderr) * 1024 / 1e6, done.stdout


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for seed, (file, size) in enumerate({"disk": 200_000_003, "left": 40_000_000, "right": 40_000_000, "points": 128 * 40_000}.items()):
        (folder / file).write_bytes(random.Random(seed).randbytes(size))
    for example, files in {"Raid6": ["disk"], "Audio": ["left", "right", "out{}"], "KMeans": ["points"]}.items():
        rounds = [
            [run(f"{programs}/{example}", [folder / file.format(side) for file in files]) for side, programs in enumerate(sys.argv[1:])]
            for _ in range(3)
        ]
        (ours, our_peak, our_output), (theirs, their_peak, their_output) = map(min, zip(*rounds))
        assert our_output == their_output, (our_output, their_output)
        assert example != "Audio" or filecmp.cmp(folder / "out0", folder / "out1", shallow=False)
        print(f"{example}: pinfold {ours * 1e3:.0f} ms and {our_peak:.0f} MB, vector {theirs * 1e3:.0f} ms and {their_peak:.0f} MB")
        print(f"speed-up | Haskell, the {example} example | vector | {theirs / ours:.2f} | worst {theirs / ours:.2f}")

# Draws the README's chart from the output of `make bench`: a bar for the mean of each headline named
# below, and a dot for its worst case.
BEGIN {
  FS = " [|] "
  count = split("Haskell, generated programs at -N1;Haskell, generated programs at -N2;Haskell, allocate and drop;" \
    "Haskell, formulas;Haskell, kernels, from 1 KiB;" \
    "Haskell, the Raid6 example;Haskell, the Audio example;Haskell, the KMeans example;" \
    "C, generated workloads;C, usual inputs, all sizes;C, doubling to 1 GiB;Rust, allocate and drop", wanted, ";")
}

# Where a headline has several peers, the one that is hardest to beat.
$1 == "speed-up" && (!($2 in ratio) || $4 < ratio[$2]) { peer[$2] = $3; ratio[$2] = $4; worst[$2] = NF > 4 ? substr($5, 7) + 0 : $4 }

function x(value) { return 500 + 54 * log(value) / log(2) }

END {
  height = 70 + 28 * count
  printf "<svg xmlns='http://www.w3.org/2000/svg' width='820' height='%d' font-family='sans-serif' font-size='13'>\n", height
  printf "<rect width='820' height='%d' fill='white'/>\n", height
  print "<text x='12' y='24' font-size='15' font-weight='bold'>How many times as fast as the peer: the mean, and a dot for the worst case</text>"
  for (tick = 0.25; tick <= 16; tick *= 2) {
    printf "<path d='M%.0f 38V%d' stroke='%s'/>\n", x(tick), height - 28, tick == 1 ? "#333" : "#ddd"
    printf "<text x='%.0f' y='%d' text-anchor='middle' fill='#555'>%gx</text>\n", x(tick), height - 12, tick
  }
  for (row = 1; row <= count; row++) {
    name = wanted[row]
    if (!(name in ratio)) { print "the benchmark output has no headline for: " name > "/dev/stderr"; exit 1 }
    label = name
    sub(/usual inputs, /, "", label)
    y = 16 + 28 * row
    end = x(ratio[name])
    printf "<text x='380' y='%d' text-anchor='end'>%s (vs %s)</text>\n", y + 14, label, peer[name]
    printf "<path d='M%.0f %dH%.0fv19H%.0fz' fill='#2a6fb0'/>\n", x(1), y, end, x(1)
    figures = sprintf("%.1fx", ratio[name])
    if (worst[name] < ratio[name]) {
      printf "<circle cx='%.0f' cy='%d' r='5' fill='#e07b00'/>\n", x(worst[name]), y + 9
      figures = sprintf("%s, worst %.2f", figures, worst[name])
    }
    printf "<text x='%.0f' y='%d'>%s</text>\n", (end > x(1) ? end : x(1)) + 6, y + 14, figures
  }
  print "</svg>"
}

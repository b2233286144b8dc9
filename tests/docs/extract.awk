# Writes each C, C++, Haskell and Rust block of the Markdown files to out/MODE/PAGE_LINE.EXTENSION,
# where MODE is `run`, or `no_run` for a block whose opening line says so.
BEGIN {
  extension["c"] = "c"
  extension["cpp"] = extension["c++"] = "cpp"
  extension["haskell"] = extension["hs"] = "hs"
  extension["rust"] = extension["rs"] = "rs"
}

/^ *```/ {
  inside = !inside
  file = ""
  indent = index($0, "`")
  split(tolower(substr($0, indent + 3)), words, /[ ,]+/)
  if (inside && words[1] in extension) {
    page = FILENAME
    gsub(/^.*\/|\.md$/, "", page)
    file = out "/" (words[2] == "no_run" ? "no_run" : "run") "/" page "_" FNR "." extension[words[1]]
  }
  next
}

file { print substr($0, indent) > file }

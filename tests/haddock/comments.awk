# Turns a Haskell module into one that holds only its comments and imports it from the built package,
# so that doctest runs the examples as a user would type them. Line numbers are kept.
BEGIN {
  print "module Examples." module " where"
  if (exposed) print "import " module
  print "{-# LINE 1 \"" ARGV[1] "\" #-}"
}

{ sub(/^ +/, "") }
/^-- [|^]/ { print "-- $doc"; next }
/^--( |$)/ { print; next }
{ print "" }

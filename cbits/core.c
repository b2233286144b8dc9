/* Cabal links only objects that stand for a source file. This file stands for the Rust core:
   Setup.hs puts the core's object where Cabal would put this one's. */
#error "Setup.hs should have supplied the object for this file"

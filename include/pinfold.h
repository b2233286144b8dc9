/* Generated from src/ffi by `make header`. Do not edit. */

/* C's types under Haskell's names, which the peers paste into their symbols. */
#pragma once
#include <stdint.h>

typedef uint8_t Word8;
typedef int16_t Int16;
typedef int32_t Int32;
typedef int64_t Int64;
typedef float Float;
typedef double Double;

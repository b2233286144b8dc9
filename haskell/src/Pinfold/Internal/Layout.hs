{-# OPTIONS_HADDOCK hide #-}

-- | Sizes and offsets of the structs in @pinfold.h@, which @tests/layout.txt@ records.
module Pinfold.Internal.Layout where

errorBytes, errorStatusAt, errorMessageAt :: Int
errorBytes = 512
errorStatusAt = 0
errorMessageAt = 36

infoBytes, infoBaseAt, infoSizeAt, infoOriginAt, infoKindAt :: Int
infoBytes = 64
infoBaseAt = 0
infoSizeAt = 8
infoOriginAt = 16
infoKindAt = 20

statsBytes, liveBytesAt, heldBytesAt, peakHeldBytesAt, limitBytesAt, invalidFreesAt :: Int
statsBytes = 128
liveBytesAt = 0
heldBytesAt = 8
peakHeldBytesAt = 16
limitBytesAt = 24
invalidFreesAt = 32

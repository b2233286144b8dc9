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

runBytes, runAddressAt, runSizeAt :: Int
runBytes = 16
runAddressAt = 0
runSizeAt = 8

hugetlbBytes, hugetlbPageSizeAt, totalPagesAt, freePagesAt :: Int
hugetlbBytes = 24
hugetlbPageSizeAt = 0
totalPagesAt = 8
freePagesAt = 16

machineBytes, pageSizeAt, transparentSizeAt, transparentModeAt, lockLimitAt, lockLimitAppliesAt :: Int
numaNodesAt, hugetlbCountAt, hugetlbAt :: Int
machineBytes = 512
pageSizeAt = 0
transparentSizeAt = 8
transparentModeAt = 16
lockLimitAt = 32
lockLimitAppliesAt = 40
numaNodesAt = 48
hugetlbCountAt = 56
hugetlbAt = 64

driverBytes, versionMajorAt, versionMinorAt, deviceCountAt :: Int
driverBytes = 64
versionMajorAt = 0
versionMinorAt = 4
deviceCountAt = 8

deviceBytes, deviceNameAt, memoryBytesAt, computeMajorAt, computeMinorAt, integratedAt :: Int
canRegisterAt, atomicsSafeAt :: Int
deviceBytes = 512
deviceNameAt = 0
memoryBytesAt = 256
computeMajorAt = 264
computeMinorAt = 268
integratedAt = 272
canRegisterAt = 273
atomicsSafeAt = 274

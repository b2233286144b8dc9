{-# OPTIONS_HADDOCK hide #-}

-- | Sizes and offsets of the structs in @pinfold.h@.
module Pinfold.Internal.Layout where

#include <pinfold.h>

errorBytes, errorStatusAt, errorMessageAt :: Int
errorBytes = #{size pinfold_error}
errorStatusAt = #{offset pinfold_error, status}
errorMessageAt = #{offset pinfold_error, message}

infoBytes, infoBaseAt, infoSizeAt, infoOriginAt, infoKindAt :: Int
infoBytes = #{size pinfold_info}
infoBaseAt = #{offset pinfold_info, base}
infoSizeAt = #{offset pinfold_info, size}
infoOriginAt = #{offset pinfold_info, origin}
infoKindAt = #{offset pinfold_info, kind}

statsBytes, liveBytesAt, heldBytesAt, peakHeldBytesAt, limitBytesAt, invalidFreesAt :: Int
statsBytes = #{size pinfold_stats}
liveBytesAt = #{offset pinfold_stats, live_bytes}
heldBytesAt = #{offset pinfold_stats, held_bytes}
peakHeldBytesAt = #{offset pinfold_stats, peak_held_bytes}
limitBytesAt = #{offset pinfold_stats, limit_bytes}
invalidFreesAt = #{offset pinfold_stats, invalid_frees}

runBytes, runAddressAt, runSizeAt :: Int
runBytes = #{size pinfold_physical_run}
runAddressAt = #{offset pinfold_physical_run, address}
runSizeAt = #{offset pinfold_physical_run, size}

hugetlbBytes, hugetlbPageSizeAt, totalPagesAt, freePagesAt :: Int
hugetlbBytes = #{size pinfold_hugetlb}
hugetlbPageSizeAt = #{offset pinfold_hugetlb, page_size}
totalPagesAt = #{offset pinfold_hugetlb, total_pages}
freePagesAt = #{offset pinfold_hugetlb, free_pages}

machineBytes, pageSizeAt, transparentSizeAt, transparentModeAt, lockLimitAt, lockLimitAppliesAt :: Int
numaNodesAt, hugetlbCountAt, hugetlbAt :: Int
machineBytes = #{size pinfold_machine}
pageSizeAt = #{offset pinfold_machine, page_size}
transparentSizeAt = #{offset pinfold_machine, transparent_huge_page_size}
transparentModeAt = #{offset pinfold_machine, transparent_huge_page_mode}
lockLimitAt = #{offset pinfold_machine, lock_limit}
lockLimitAppliesAt = #{offset pinfold_machine, lock_limit_applies}
numaNodesAt = #{offset pinfold_machine, numa_nodes}
hugetlbCountAt = #{offset pinfold_machine, hugetlb_count}
hugetlbAt = #{offset pinfold_machine, hugetlb}

driverBytes, versionMajorAt, versionMinorAt, deviceCountAt :: Int
driverBytes = #{size pinfold_cuda_driver}
versionMajorAt = #{offset pinfold_cuda_driver, version_major}
versionMinorAt = #{offset pinfold_cuda_driver, version_minor}
deviceCountAt = #{offset pinfold_cuda_driver, device_count}

deviceBytes, deviceNameAt, memoryBytesAt, computeMajorAt, computeMinorAt, integratedAt :: Int
canRegisterAt, atomicsSafeAt :: Int
deviceBytes = #{size pinfold_cuda_device}
deviceNameAt = #{offset pinfold_cuda_device, name}
memoryBytesAt = #{offset pinfold_cuda_device, memory_bytes}
computeMajorAt = #{offset pinfold_cuda_device, compute_major}
computeMinorAt = #{offset pinfold_cuda_device, compute_minor}
integratedAt = #{offset pinfold_cuda_device, integrated}
canRegisterAt = #{offset pinfold_cuda_device, can_register}
atomicsSafeAt = #{offset pinfold_cuda_device, atomics_safe}

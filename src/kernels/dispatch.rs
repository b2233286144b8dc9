//! Picks the instruction set.

/// Calls `$function(simd, ...)` compiled for the best instruction set that `$level` allows.
/// `fearless_simd::dispatch!` would pass the arguments through memory, which doubles the cost of a
/// short call.
///
/// # Safety
/// As `$function`.
macro_rules! dispatch {
    ($level:ident, $function:ident($($name:ident: $type:ty),* $(,)?) -> $result:ty) => {{
        macro_rules! compiled_for {
            ($set:ident, $token:ident, $inline:meta) => {{
                fearless_simd::kernel!(
                    #[$inline]
                    fn run(simd: $set, $($name: $type),*) -> $result {
                        // SAFETY: the promise of the macro's user.
                        unsafe { $function(simd, $($name),*) }
                    }
                );
                run($token, $($name),*)
            }};
        }
        #[cfg(target_arch = "x86_64")]
        let result = match ($level.as_avx512(), $level.as_avx2(), $level.as_sse2()) {
            (Some(avx512), _, _) => compiled_for!(Avx512, avx512, inline(always)),
            (_, Some(avx2), _) => compiled_for!(Avx2, avx2, inline(always)),
            (_, _, Some(sse2)) => compiled_for!(Sse2, sse2, inline(never)),
            _ => unreachable!("x86-64 has SSE2"),
        };
        #[cfg(target_arch = "aarch64")]
        let result = match $level.as_neon() {
            Some(neon) => compiled_for!(Neon, neon, inline(never)),
            None => unreachable!("aarch64 has NEON"),
        };
        result
    }};
}

pub(super) use dispatch;

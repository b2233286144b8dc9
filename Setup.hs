{-# LANGUAGE CPP #-}

-- | Builds the Rust core and makes it part of the Haskell library, in every way that library is built.
module Main (main) where

import Control.Monad (forM_, unless)
import qualified Data.ByteString.Char8 as ByteString
import Data.Char (isAlphaNum)
import Data.List (isPrefixOf, isSuffixOf, nub)
import Distribution.PackageDescription (BuildInfo (ldOptions, options), HookedBuildInfo, emptyBuildInfo)
import Distribution.Simple
import Distribution.Simple.LocalBuildInfo (LocalBuildInfo, buildDir)
#if MIN_VERSION_Cabal(3,14,0)
import Distribution.Simple.LocalBuildInfo (interpretSymbolicPathLBI)
#endif
import System.Directory (copyFile, createDirectoryIfMissing, doesFileExist, getModificationTime)
import System.Exit (ExitCode (ExitSuccess), exitWith)
import System.FilePath ((<.>), (</>))
import System.Process (rawSystem)

main :: IO ()
main =
  defaultMainWithHooks
    simpleUserHooks
      { buildHook = \package local hooks flags -> supplyCore local >> buildHook simpleUserHooks package local hooks flags,
        replHook = \package local hooks flags args -> supplyCore local >> replHook simpleUserHooks package local hooks flags args,
        preBuild = \_ _ -> exportCore,
        preReg = \_ _ -> exportCore,
        preRepl = \_ _ -> pure compileInRepl
      }

-- | Puts the core where Cabal expects the objects of @cbits/core.c@. Cabal then links it into the
-- static, shared and profiling libraries, so users need no library path, in GHCi either.
supplyCore :: LocalBuildInfo -> IO ()
supplyCore local = do
#if MIN_VERSION_Cabal(3,14,0)
  let built = interpretSymbolicPathLBI local (buildDir local)
#else
  let built = buildDir local
#endif
  let cargoDir = built </> "cargo"
      core = cargoDir </> "core.o"
  status <- rawSystem "sh" ["scripts/core-object.sh", core, cargoDir, "--features", "haskell"]
  unless (status == ExitSuccess) (exitWith status)
  createDirectoryIfMissing True (built </> "cbits")
  -- Cabal leaves an object alone if it is newer than its C file, and links again if it has changed.
  newest <- max <$> getModificationTime "cbits/core.c" <*> getModificationTime core
  forM_ ["o", "dyn_o", "p_o", "p_dyn_o"] $ \way -> do
    let object = built </> "cbits" </> "core" <.> way
    isCurrent <- doesFileExist object >>= \exists -> if exists then (> newest) <$> getModificationTime object else pure False
    unless isCurrent (copyFile core object)

-- | GHCi's interpreter cannot run unboxed tuples or primitive imports in every version.
compileInRepl :: HookedBuildInfo
compileInRepl = (Just emptyBuildInfo {options = PerCompilerFlavor flags []}, [])
  where
    -- Suffixes of their own keep these objects from replacing those of a build.
    flags = ["-fobject-code", "-osuf", "repl_o", "-hisuf", "repl_hi"]

-- | Makes every program that uses the library export the C interface. A C library in that program
-- then binds to this copy of the core, not to the one in @libpinfold.so@, even if it comes by @dlopen@.
-- The functions are named one by one because gold takes no pattern here.
exportCore :: IO HookedBuildInfo
exportCore = do
  header <- ByteString.unpack <$> ByteString.readFile "include/pinfold.h"
  let exports = map ("-Wl,--export-dynamic-symbol=" ++) (nub (functionsIn header))
  pure (Just emptyBuildInfo {ldOptions = exports}, [])

functionsIn :: String -> [String]
functionsIn [] = []
functionsIn text = case span (\c -> isAlphaNum c || c == '_') text of
  (name, '(' : rest) | "pinfold_" `isPrefixOf` name && not ("_per_thread" `isSuffixOf` name) -> name : functionsIn rest
  (_, rest) -> functionsIn (drop 1 rest)

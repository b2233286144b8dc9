{-# LANGUAGE DataKinds #-}
{-# LANGUAGE RankNTypes #-}
{-# LANGUAGE ScopedTypeVariables #-}

-- | Where vectors live: conversions, alignment, and requests that are refused.
module Memory (tests) where

import Control.Exception (evaluate)
import Control.Monad (replicateM, replicateM_, (<=<))
import qualified Data.ByteString as B
import Data.Data (Proxy, cast, gmapT)
import Data.Maybe (fromMaybe, isJust)
import qualified Data.Vector.Generic as G
import qualified Data.Vector.Generic.Mutable as M
import qualified Data.Vector.Storable as S
import qualified Data.Vector.Storable.Mutable as SM
import Foreign
import GHC.TypeNats (SomeNat (..), someNatVal)
import Numeric.Natural (Natural)
import System.Directory (removeFile)
import System.IO
import System.IO.Error (isEOFError, tryIOError)
import System.Mem (performGC)
import Test.QuickCheck

import Generic (fresh)
import Harness
import Pinfold (Stats (liveBytes), Status (..), getStats, trim)
import Pinfold.ForeignPtr (isOfKind)
import Pinfold.Vector
import qualified Pinfold.Vector.Mutable as Mutable

-- | An element that wants more alignment than its vector's type gives.
newtype Page = Page Word8

instance Storable Page where
  sizeOf _ = 4096
  alignment _ = 4096
  peek = fmap Page . peek . castPtr
  poke pointer (Page byte) = poke (castPtr pointer) byte

tests :: [Test]
tests = conversions ++ alignments ++ refusals

conversions, alignments, refusals :: [Test]
conversions =
  [ ("fromStorable copies from GHC's heap", property $ \s -> fromStorable (sliced s) `fresh` model s)
  , ("fromStorable copies nothing", once (fromStorable S.empty `fresh` []))
  , ("fromStorable realigns a slice", property $ \s -> roundTrip (sliced s) `fresh` model s)
  , ("fromStorable shares what suits", ofBytes $ \v -> sameMemory v (roundTrip v :: V Word8))
  , ("any aligned memory is Aligned", ofBytes $ \v -> sameMemory v (roundTrip v :: Vector 'Aligned 64 Word8))
  , ("byte strings share", ofBytes $ \v -> sameMemory v (fromByteString (toByteString v) :: V Word8))
  , ("toByteString", property $ \s -> toByteString (sliced s :: V Word8) === B.pack (model s))
  , ("fromByteString", property $ \n xs -> G.toList (fromByteString (B.drop n (B.pack xs)) :: V Word8) === drop n xs)
  , ("viewStorable", once (ioProperty viewsOnlyWhatSuits))
  , ("newStorable", property newStorableKeepsItsPromises)
  , ("unsafeCast shares", ofBytes $ \v -> sameMemory v (unsafeCast (unsafeCast v :: V Int8)))
  , ("unsafeFromForeignPtr shares", ofBytes $ \v -> sameMemory v (uncurry unsafeFromForeignPtr (S.unsafeToForeignPtr0 (toStorable v)) :: V Word8))
  , ("Data", property $ \s -> gmapT (\x -> fromMaybe x (cast x >>= \xs -> cast (reverse xs :: [Int32]))) (sliced s) `fresh` reverse (model s))
  , ("through a file", withMaxSuccess 20 throughAFile)
  , ("withNew zeroes, and frees at once", withMaxSuccess 20 scopedVectors)
  , ("withPtr keeps the memory", once (ioProperty withPtrKeepsMemory))
  , ("elements of no size", once (G.toList (G.replicate 3 () :: V ()) === [(), (), ()]))
  ]
alignments =
  [ ("withPtr never copies", ofBytes $ \v -> ioProperty $ (===) 1 <$> (minusPtr <$> address (G.drop 1 v) <*> address v))
  , ("withAligned shares what is aligned", ofBytes $ \v -> ioProperty $ (===) <$> withAligned v pure <*> address v)
  , ("withAligned copies a slice", property withAlignedSlice)
  , ("weaken shares", ofBytes $ \v -> sameMemory v (weaken v :: Vector 'Locked 16 Word8))
  , ("strengthen checks", forAll (choose (0, 200)) strengthenChecks)
  , ("an element's alignment wins", once . ioProperty $ alignedTo 4096 (M.new 2 :: IO (Mutable.IOVector 'Aligned 8 Page)))
  , ("a large alignment", once . ioProperty $ alignedTo 2097152 (M.new 2 :: IO (Mutable.IOVector 'Aligned 2097152 Int)))
  ]
refusals =
  map (fmap once)
    [ ("alignment 48", badAlignment 48 (G.fromList [1]))
    , ("alignment 3, below the element's", badAlignment 3 (G.fromList [1]))
    , ("alignment 0", badAlignment 0 (G.fromList [1]))
    , ("alignment 2^64 + 64", badAlignment (bit 64 + 64) (G.fromList [1]))
    , ("fromStorable to alignment 3", badAlignment 3 (fromStorable (S.fromList [1])))
    , ("a negative length at a pointer", throwsStatus InvalidSize (mallocForeignPtr >>= \p -> evaluate (unsafeFromForeignPtr p (-1) :: V Int)))
    , ("newStorable at alignment 3", throwsStatus InvalidAlignment (newStorable Aligned 1 3 :: IO (SM.IOVector Int)))
    , ("a negative length", throwsStatus InvalidSize (newStorable Aligned (-1) 64 :: IO (SM.IOVector Int)))
    , ("a negative scoped length", throwsStatus InvalidSize (Mutable.withNew (-1) (\v -> M.set (v :: MV Int) 0)))
    , ("a size that overflows", throwsStatus InvalidSize (M.new (bit 61 + 1) :: IO (MV Int)))
    ]

-- | The number reaches the type only at run time.
badAlignment :: Natural -> (forall n. KnownNat n => Vector 'Aligned n Int) -> Property
badAlignment number make = case someNatVal number of
  SomeNat (_ :: Proxy n) -> throwsStatus InvalidAlignment (evaluate (make :: Vector 'Aligned n Int))

ofBytes :: (V Word8 -> Property) -> Property
ofBytes law = property (law . G.fromList . getNonEmpty)

roundTrip :: (KnownKind k, KnownNat n, Storable a) => V a -> Vector k n a
roundTrip = fromStorable . toStorable

sameMemory :: V Word8 -> Vector k n Word8 -> Property
sameMemory v w = ioProperty ((===) <$> address v <*> address w)

alignedTo :: Int -> IO (Mutable.IOVector k n a) -> IO Bool
alignedTo boundary make =
  all ((== 0) . offsetFrom boundary) <$> (mapM (`Mutable.withPtr` pure) =<< replicateM 5 make)

withAlignedSlice :: Slice Int16 -> Property
withAlignedSlice slice = ioProperty . withAligned (sliced slice :: V Int16) $ \pointer -> do
  seen <- peekArray (length (model slice)) pointer
  ofKind <- isOfKind Locked pointer
  pure ((seen, ofKind, offsetFrom 256 pointer) === (model slice, True, 0))

strengthenChecks :: Int -> Property
strengthenChecks start = isJust (strengthen weak :: Maybe (Vector 'Locked 16 Word8)) === (start `mod` 16 == 0)
  where
    weak = weaken (sliced (Slice (replicate start 0) [1] []) :: V Word8) :: Vector 'Locked 1 Word8

viewsOnlyWhatSuits :: IO Property
viewsOnlyWhatSuits = do
  locked <- newStorable Locked 8 256
  ordinary <- newStorable Aligned 8 256
  let views = map Mutable.viewStorable [locked, SM.tail locked, ordinary] :: [Maybe (MV Int)]
  mapM_ (mapM_ (`M.set` 5)) views
  seen <- SM.read locked 0
  pure ((map isJust views, seen) === ([True, False, False], 5))

newStorableKeepsItsPromises :: NonNegative Int -> Property
newStorableKeepsItsPromises (NonNegative count) =
  forAll (elements [Aligned, Locked]) $ \kind -> forAll (bit <$> choose (0, 13)) $ \boundary -> ioProperty $ do
    v <- newStorable kind count boundary
    zeroed <- S.all (== (0 :: Int16)) <$> S.freeze v
    SM.set v (-1)
    SM.unsafeWith v $ \pointer -> do
      ofKind <- isOfKind kind pointer
      pure ((SM.length v, zeroed, ofKind, offsetFrom boundary pointer) === (count, True, True, 0))

throughAFile :: Slice Int32 -> NonNegative Int -> Property
throughAFile slice (NonNegative count) = ioProperty $ do
  (name, file) <- openBinaryTempFile "." "vector.bytes"
  removeFile name
  hPutVector file (sliced slice :: V Int32) >> hSeek file AbsoluteSeek 0
  parts <- mapM (hGetVector file) [count, 1000, 1]
  hPutChar file 'x' >> hSeek file AbsoluteSeek 0
  torn <- tryIOError (hGetVector file 1000 :: IO (V Int32))
  hClose file
  let (front, back) = splitAt count (model slice)
  pure (conjoin (zipWith fresh parts [front, back, []]) .&&. either isEOFError (const False) torn)

scopedVectors :: NonNegative Int -> Property
scopedVectors (NonNegative count) = ioProperty $ do
  let live = liveBytes <$> getStats Locked
      inspect v = (,,) <$> M.foldl' (.|.) 0 v <*> Mutable.withPtr (v :: MV Int32) (pure . offsetFrom 256) <*> live
  before' <- trim Locked >> live
  Mutable.withUnsafeNew count (\v -> M.set (v :: MV Int32) (-1))
  during <- Mutable.withNew count inspect
  after' <- live
  pure ((during, after') === ((0, 0, before' + 4 * count), before'))

withPtrKeepsMemory :: IO Bool
withPtrKeepsMemory = do
  let filledWith = G.unsafeFreeze <=< M.replicate 5000 :: Word8 -> IO (V Word8)
  v <- filledWith 1
  withPtr v $ \pointer -> do
    replicateM_ 20 (performGC >> filledWith 2)
    all (== 1) <$> peekArray 5000 pointer

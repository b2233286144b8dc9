{-# LANGUAGE DataKinds #-}

-- | Seeded properties, and the vectors that they run on.
module Harness (Test, V, MV, runTests, Slice (..), sliced, address, offsetFrom, throwsStatus) where

import Control.Exception (try)
import Control.Monad (forM, unless)
import Data.List (isInfixOf)
import qualified Data.Vector.Generic as G
import Foreign (Ptr, Storable, minusPtr, nullPtr)
import System.Environment (getArgs)
import System.Exit (exitFailure)
import Test.QuickCheck
import Test.QuickCheck.Random (mkQCGen)

import Pinfold (PinfoldError (..), Status)
import Pinfold.Vector
import qualified Pinfold.Vector.Mutable as Mutable

type Test = (String, Property)

-- | Neither this kind nor this alignment comes about by chance.
type V = Vector 'Locked 256

type MV = Mutable.IOVector 'Locked 256

-- | Arguments keep only the tests whose names hold them all.
runTests :: [Test] -> IO ()
runTests allTests = do
  wanted <- getArgs
  let tests = [test | test@(name, _) <- allTests, all (`isInfixOf` name) wanted]
  passed <- forM tests $ \(name, test) -> do
    result <- quickCheckWithResult stdArgs {chatty = False, replay = Just (mkQCGen 1, 0)} test
    unless (isSuccess result) $ putStr ("FAILED " ++ name ++ "\n" ++ output result)
    pure (isSuccess result)
  putStrLn (show (length (filter id passed)) ++ " of " ++ show (length tests) ++ " properties hold")
  unless (and passed && not (null passed)) exitFailure

-- | Elements, with what lies before and after them in their buffer.
data Slice a = Slice {before :: [a], model :: [a], after :: [a]}
  deriving (Show)

instance Arbitrary a => Arbitrary (Slice a) where
  arbitrary = Slice <$> resize 9 arbitrary <*> arbitrary <*> resize 3 arbitrary
  shrink (Slice front middle back) = [Slice front smaller back | smaller <- shrink middle]

sliced :: G.Vector v a => Slice a -> v a
sliced (Slice front middle back) =
  G.slice (length front) (length middle) (buffer (front ++ middle ++ back))
{-# NOINLINE sliced #-}

-- | Keeps fusion from building the slice alone.
buffer :: G.Vector v a => [a] -> v a
buffer = G.fromList
{-# NOINLINE buffer #-}

address :: Storable a => Vector k n a -> IO (Ptr a)
address v = withPtr v pure

offsetFrom :: Int -> Ptr a -> Int
offsetFrom boundary pointer = (pointer `minusPtr` nullPtr) `mod` boundary

throwsStatus :: Status -> IO a -> Property
throwsStatus status action = ioProperty $ do
  outcome <- try action
  pure (either (\(PinfoldError thrown _) -> Just thrown) (const Nothing) outcome === Just status)

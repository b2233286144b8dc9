-- | What the peers of the examples need beside @vector@.
module Plain (hGetVector, hPutVector) where

import qualified Data.Vector.Storable as S
import qualified Data.Vector.Storable.Mutable as M
import Foreign.Storable (Storable, sizeOf)
import System.IO

hGetVector :: Storable a => a -> Handle -> Int -> IO (S.Vector a)
hGetVector like file count = do
  v <- M.unsafeNew count
  bytes <- M.unsafeWith v (\to -> hGetBuf file to (count * sizeOf like))
  S.unsafeFreeze (M.take (bytes `quot` sizeOf like) v)

hPutVector :: Storable a => Handle -> S.Vector a -> IO ()
hPutVector file v = S.unsafeWith v (\from -> hPutBuf file from (S.length v * sizeOf (S.head v)))

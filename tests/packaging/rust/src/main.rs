use allocator_api2::vec::Vec;
use pinfold::{Allocator, Buffer, Kind, Status};

fn main() -> Result<(), pinfold::Error> {
    let bytes = Buffer::new(Kind::Aligned, 1000, 4096)?;
    assert_eq!(bytes.as_ptr() as usize % 4096, 0);

    let mut numbers = Buffer::from_slice(Kind::Locked, &[3, 1, 2], 64)?;
    numbers.sort();
    let mut grown = Vec::new_in(Allocator::new(Kind::Aligned, 256)?);
    grown.extend(numbers.iter().copied().cycle().take(3000));
    assert_eq!(grown.as_ptr() as usize % 256, 0);

    // With or without a driver, this answers and does not panic.
    if let Err(error) = Buffer::new(Kind::CudaHost, 1000, 64) {
        assert_eq!(error.status(), Status::CudaUnavailable, "{error}");
    }
    println!("{}", grown.iter().sum::<i32>());
    Ok(())
}

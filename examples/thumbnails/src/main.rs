//! Makes thumbnails of 96 photos on all cores. Usage: `thumbnails [--two-steps]`

use rayon::prelude::*;
use thumbnails::{ImageResult, decode, encode, grade, photo, shrink, tiles};
use tickscope::{instrument_zone, zone};

#[instrument_zone]
fn thumbnail(file: &[u8], in_two_steps: bool) -> ImageResult<Vec<u8>> {
    let mut small = shrink(&decode(file)?, in_two_steps);
    {
        zone!("grade");
        tiles(&small).for_each(|tile| grade(&mut small, tile));
    }
    encode(&small)
}

fn main() -> ImageResult<()> {
    let in_two_steps = std::env::args().any(|argument| argument == "--two-steps");
    let photos = (0..4).into_par_iter().map(photo).collect::<ImageResult<Vec<_>>>()?;
    let sizes = (0..96)
        .into_par_iter()
        .map(|number| Ok(thumbnail(&photos[number % 4], in_two_steps)?.len()));
    println!("96 thumbnails, {} bytes", sizes.sum::<ImageResult<usize>>()?);
    Ok(())
}

//! The stages of an image pipeline.

use std::io::Cursor;

use image::imageops::{self, FilterType};
use image::{GenericImage, ImageFormat, Rgb, RgbImage};
use tickscope::instrument_zone;

pub use image::ImageResult;

/// The side of a tile.
pub const TILE: u32 = 8;
const THUMBNAIL: [u32; 2] = [200, 150];

/// A made-up photo, as a JPEG file.
#[instrument_zone]
pub fn photo(seed: u32) -> ImageResult<Vec<u8>> {
    let pixel = |x: u32, y: u32| {
        Rgb([x * x / 999 + seed, y * x / 777, (x ^ y) / 8].map(|level| level as u8))
    };
    let mut file = Cursor::new(Vec::new());
    RgbImage::from_fn(1600, 1200, pixel).write_to(&mut file, ImageFormat::Jpeg)?;
    Ok(file.into_inner())
}

/// Reads a file.
#[instrument_zone]
pub fn decode(file: &[u8]) -> ImageResult<RgbImage> {
    Ok(image::load_from_memory(file)?.into_rgb8())
}

/// Makes the thumbnail. `in_two_steps` averages blocks of pixels first, and filters only the rest.
#[instrument_zone]
pub fn shrink(image: &RgbImage, in_two_steps: bool) -> RgbImage {
    let [width, height] = THUMBNAIL;
    let halfway = in_two_steps.then(|| imageops::thumbnail(image, 2 * width, 2 * height));
    imageops::resize(halfway.as_ref().unwrap_or(image), width, height, FilterType::Lanczos3)
}

/// The corners of an image's whole tiles.
pub fn tiles(image: &RgbImage) -> impl Iterator<Item = [u32; 2]> + use<> {
    let [across, down] = [image.width(), image.height()].map(|pixels| pixels / TILE);
    (0..across * down).map(move |tile| [tile % across * TILE, tile / across * TILE])
}

/// Raises the contrast of one tile.
pub fn grade(image: &mut RgbImage, [x, y]: [u32; 2]) {
    imageops::colorops::contrast_in_place(&mut *image.sub_image(x, y, TILE, TILE), 10.0);
}

/// Writes a PNG file.
#[instrument_zone]
pub fn encode(image: &RgbImage) -> ImageResult<Vec<u8>> {
    let mut file = Cursor::new(Vec::new());
    image.write_to(&mut file, ImageFormat::Png)?;
    Ok(file.into_inner())
}

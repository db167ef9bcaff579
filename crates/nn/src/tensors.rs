//! Moving values between the host and a device, and what Burn's tensors lack.

use burn::tensor::{Device, Tensor, TensorData};
use factorflow_base::Error;
use factorflow_data::Shape;

/// Height, width and channels of an image or a latent.
pub type Dims = [usize; 3];

/// A mesh is a map of one column: `[vertices, 1, 3]`.
pub fn dims(shape: Shape) -> Dims {
    match shape {
        Shape::Image { height, width, channels } => [height, width, channels],
        Shape::Mesh { vertices } => [vertices, 1, 3],
    }
}

/// The values lie without gaps. CUDA would pad the rows of a tensor that was uploaded in its shape.
pub fn upload<const D: usize>(values: Vec<f32>, shape: [usize; D], device: &Device) -> Tensor<D> {
    let len = values.len();
    Tensor::<1>::from_data(TensorData::new(values, [len]), device).reshape(shape)
}

/// Waits for the device. Whatever failed on the way to the tensor is reported here.
pub fn read_back<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, Error> {
    #[cfg(feature = "gpu")]
    factorflow_kernels::gpu::check(&tensor).map_err(explain)?;
    tensor.try_into_vec_as().map_err(|error| Error::DeviceFailed { cause: error.to_string() })
}

/// A GPU's failure, with what to do about it.
#[cfg(feature = "gpu")]
#[doc(hidden)]
pub fn explain(failure: factorflow_kernels::gpu::Failure) -> Error {
    use factorflow_kernels::gpu::Failure;
    match failure {
        Failure::Memory(cause) => Error::DeviceMemory { cause },
        Failure::Compilation(log) => Error::DeviceFailed { cause: format!("a kernel was not compiled: {log}") },
        Failure::Other(cause) => Error::DeviceFailed { cause },
    }
}

/// As [`read_back`], for values that must be finite.
pub fn read_finite<const D: usize>(tensor: Tensor<D>) -> Result<Vec<f32>, Error> {
    let values = read_back(tensor)?;
    if values.iter().all(|value| value.is_finite()) { Ok(values) } else { Err(Error::NotFinite) }
}

/// As [`read_back`], for tests: it panics if the device has failed.
pub fn download<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    read_back(tensor).unwrap()
}

/// `[1, size, size]`. Burn's own uploads its indices, which a recorded step cannot.
pub fn identity(size: usize, device: &Device) -> Tensor<3> {
    let rows = Tensor::<2>::cat(vec![Tensor::ones([size, 1], device), Tensor::zeros([size, size], device)], 1);
    rows.flatten::<1>(0, 1).narrow(0, 0, size * size).reshape([1, size, size])
}

/// The inverse of [`depth_to_space`](factorflow_kernels::depth_to_space): each square of `f` by `f` becomes one pixel.
pub fn space_to_depth(x: Tensor<4>, f: usize) -> Tensor<4> {
    let [b, h, w, c] = x.dims();
    x.reshape([b * h / f, f, w / f, f * c]).swap_dims(1, 2).reshape([b, h / f, w / f, f * f * c])
}

/// Bytes as values in [-1, 1].
#[doc(hidden)]
pub fn from_pixels(pixels: &[u8]) -> Vec<f32> {
    pixels.iter().map(|&pixel| f32::from(pixel) / 127.5 - 1.0).collect()
}

/// The inverse of [`from_pixels`]; values out of range saturate.
#[doc(hidden)]
pub fn to_pixels(values: &[f32]) -> Vec<u8> {
    values.iter().map(|value| ((value + 1.0) * 127.5 + 0.5) as u8).collect()
}

/// `[n, height, width, channels]` from the values of `n` items.
#[doc(hidden)]
pub fn upload_items(values: Vec<f32>, [height, width, channels]: Dims, device: &Device) -> Tensor<4> {
    let count = values.len() / (height * width * channels);
    upload(values, [count, height, width, channels], device)
}

/// How many images to run through a network at once when nothing is kept for a backward pass.
#[doc(hidden)]
pub fn chunk_rows([height, width, _]: Dims, device: &Device) -> usize {
    // On a CPU, feature maps that stay in the cache are faster; a GPU wants to be filled.
    let pixels = if *device == Device::flex() { 1 << 16 } else { 1 << 20 };
    (pixels / (height * width)).clamp(1, 1024)
}

/// Along an axis, which is kept.
pub fn log_sum_exp(x: Tensor<3>, axis: usize) -> Tensor<3> {
    let largest = x.clone().without_autodiff().max_dim(axis);
    // The floor keeps the exponential clear of subnormal numbers, which are slow.
    (x - largest.clone()).clamp_min(-40.0).exp().sum_dim(axis).log() + largest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patches_survive_the_round_trip() {
        let values: Vec<f32> = (0..144u8).map(f32::from).collect();
        let patches = space_to_depth(upload(values.clone(), [2, 4, 6, 3], &Device::flex()), 2);
        assert_eq!(download(factorflow_kernels::depth_to_space(patches, 2)), values);
    }

    #[test]
    fn pixels_survive_the_round_trip_and_saturate() {
        let pixels: Vec<u8> = (0..=255).collect();
        assert_eq!(to_pixels(&from_pixels(&pixels)), pixels);
        assert_eq!(to_pixels(&[-3.0, 3.0]), [0, 255]);
    }
}
